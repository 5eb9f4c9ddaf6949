#include "engine/call_layout.h"

#include "schedule/plan_memory.h"
#include "support/arithmetic.h"

namespace braid::engine {

using Space = schedule::Buffer::Space;

CallLayout::CallLayout(const schedule::Schedule& schedule, const ir::Binding& sizes,
                       int64_t threads, std::span<int64_t> offsets)
    : schedule_(schedule),
      sizes_(sizes),
      threads_(threads),
      offsets_(offsets),
      arena_bytes_(schedule::place_temporaries(schedule, sizes, offsets)) {}

Address CallLayout::address(schedule::BufferId buffer, const ir::Size& element) const {
  const schedule::BufferId id = schedule_.buffers[buffer].storage;
  const schedule::Buffer& storage = schedule_.buffers[id];
  Address address;
  address.space_ = storage.space;
  address.slot_ = storage.slot;
  address.offset_ = sizes_[element] * ir::size_of(storage.dtype);
  if (storage.space == Space::Arena) address.offset_ += offsets_[id];
  // No step writes to a weight.
  if (storage.space == Space::Weight)
    address.fixed_ = static_cast<std::byte*>(const_cast<void*>(storage.data)) + address.offset_;
  return address;
}

Address CallLayout::reserve(int64_t bytes) {
  Address address;
  address.space_ = Space::Arena;
  address.offset_ = arena_bytes_;
  arena_bytes_ += round_up(bytes, schedule::kCacheLine);
  return address;
}

}  // namespace braid::engine
