#include "support/fork_safe_mutex.h"

#include <pthread.h>

namespace braid {
namespace {

/// One more in a child than in its parent.
uint32_t generation = 1;

[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, [] { ++generation; });

}  // namespace

void ForkSafeMutex::lock() {
  while (holder_.exchange(generation, std::memory_order_acquire) == generation)
    holder_.wait(generation);
}

void ForkSafeMutex::unlock() {
  holder_.store(0);
  holder_.notify_one();
}

}  // namespace braid
