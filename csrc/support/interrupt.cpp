#include "support/interrupt.h"

#include <atomic>

namespace braid {
namespace {

std::atomic<bool (*)()> interrupt_check = nullptr;

}  // namespace

void set_interrupt_check(bool (*is_interrupted)()) { interrupt_check = is_interrupted; }

void check_for_interrupt() {
  const auto is_interrupted = interrupt_check.load(std::memory_order_relaxed);
  if (is_interrupted != nullptr && is_interrupted()) throw Interrupted();
}

}  // namespace braid
