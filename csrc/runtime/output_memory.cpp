#include "runtime/output_memory.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdlib>
#include <functional>

#include <c10/core/CPUAllocator.h>

#include "support/arithmetic.h"

namespace braid::runtime {
namespace {

/// A cache line, as torch's own allocator gives.
constexpr size_t kAlignment = 64;
/// Freeing a block of this size or more is what makes glibc's malloc return pages to the system.
constexpr size_t kLeastPooledBytes = size_t{64} << 10;
/// The most that a process keeps after its results are freed.
constexpr size_t kPoolBytes = size_t{256} << 20;
/// A search reads every slot. These fill 16 cache lines, which cost less than one page fault.
constexpr size_t kPoolSlots = 64;

/// Lies just before a block's data.
struct Header {
  void* allocation;
  size_t capacity;
};

Header& header_of(void* block) { return static_cast<Header*>(block)[-1]; }

/// Null if there is no memory. Aligning by hand is several times faster than posix_memalign.
void* new_block(size_t capacity) {
  void* allocation = std::malloc(capacity + kAlignment);
  if (allocation == nullptr) return nullptr;
  static_assert(sizeof(Header) <= alignof(std::max_align_t));
  void* block = static_cast<std::byte*>(allocation) + kAlignment -
                reinterpret_cast<uintptr_t>(allocation) % kAlignment;
  header_of(block) = {allocation, capacity};
  return block;
}

void delete_block(void* block) { std::free(header_of(block).allocation); }

/// Rounds up by at most an eighth, so that a freed block can serve results of nearby sizes too.
size_t pooled_capacity(size_t bytes) { return round_up(bytes, std::bit_floor(bytes) / 8); }

/// Free blocks. It takes no lock, so it is safe across threads and forks alike.
class Pool {
 public:
  void* take(size_t capacity) {
    while (Slot* slot = lowest_block(capacity)) {
      void* block = replace(*slot, nullptr);
      if (block == nullptr) continue;
      if (header_of(block).capacity == capacity) return block;
      delete_block(block);  // Another thread refilled the slot in between.
    }
    return nullptr;
  }

  void give(void* block) {
    const size_t capacity = header_of(block).capacity;
    if (capacity > kPoolBytes / 2) return delete_block(block);
    for (size_t k = 0; k < kPoolSlots && bytes_ + capacity > kPoolBytes; ++k)
      evict(next_victim(), nullptr);
    const auto is_empty = [](const Slot& slot) {
      return slot.block.load(std::memory_order_relaxed) == nullptr;
    };
    const auto empty = std::ranges::find_if(slots_, is_empty);
    evict(empty != slots_.end() ? *empty : next_victim(), block);
  }

  void clear() {
    for (Slot& slot : slots_) evict(slot, nullptr);
  }

 private:
  struct Slot {
    std::atomic<void*> block;
    std::atomic<size_t> capacity;  ///< only a hint, since it is not set together with the block
  };

  /// Going by address gives each result the block that it had in the last call, in whichever order
  /// they were freed. A thread then writes to lines in its own core's cache, not in another's.
  Slot* lowest_block(size_t capacity) {
    Slot* lowest = nullptr;
    void* address = nullptr;
    for (Slot& slot : slots_) {
      if (slot.capacity.load(std::memory_order_relaxed) != capacity) continue;
      void* block = slot.block.load(std::memory_order_relaxed);
      if (block == nullptr || (lowest != nullptr && std::less()(address, block))) continue;
      lowest = &slot;
      address = block;
    }
    return lowest;
  }

  Slot& next_victim() { return slots_[victim_++ % kPoolSlots]; }

  void* replace(Slot& slot, void* block) {
    const size_t capacity = block != nullptr ? header_of(block).capacity : 0;
    bytes_ += capacity;
    slot.capacity.store(capacity, std::memory_order_relaxed);
    void* old = slot.block.exchange(block);
    if (old != nullptr) bytes_ -= header_of(old).capacity;
    return old;
  }

  void evict(Slot& slot, void* replacement) {
    if (void* old = replace(slot, replacement)) delete_block(old);
  }

  std::array<Slot, kPoolSlots> slots_{};
  std::atomic<size_t> bytes_ = 0;
  std::atomic<size_t> victim_ = 0;
};

constinit Pool pool;

void* acquire(size_t bytes) {
  const bool is_pooled = bytes >= kLeastPooledBytes;
  const size_t capacity = is_pooled ? pooled_capacity(bytes) : bytes;
  if (void* block = is_pooled ? pool.take(capacity) : nullptr) return block;
  if (void* block = new_block(capacity)) return block;
  pool.clear();
  void* block = new_block(capacity);
  TORCH_CHECK_WITH(OutOfMemoryError, block != nullptr, "Braid cannot allocate ", bytes,
                   " bytes for a result");
  return block;
}

void release(void* block) {
  if (header_of(block).capacity >= kLeastPooledBytes) return pool.give(block);
  delete_block(block);
}

void release_and_report(void* block) {
  c10::profiledCPUMemoryReporter().Delete(block);
  release(block);
}

}  // namespace

c10::Storage allocate_output(size_t bytes) {
  c10::DataPtr data(nullptr, c10::kCPU);
  if (bytes > 0) {
    void* block = acquire(bytes);
    const bool is_profiled = c10::memoryProfilingEnabled();
    data = {block, block, is_profiled ? release_and_report : release, c10::kCPU};
    if (is_profiled) c10::profiledCPUMemoryReporter().New(block, bytes);
  }
  return {c10::Storage::use_byte_size_t(), bytes, std::move(data), c10::GetCPUAllocator(),
          /*resizable=*/true};
}

}  // namespace braid::runtime
