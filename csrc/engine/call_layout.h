#pragma once

#include <cstddef>
#include <span>

#include "ir/sizes/binding.h"
#include "schedule/schedule.h"

namespace braid::engine {

/// The memory of one call, as one thread sees it.
struct Frame {
  void* const* inputs;
  void* const* outputs;
  std::byte* arena;
  std::byte* scratch;  ///< the thread's own
};

/// An element of a buffer, wherever the buffer turns out to be.
class Address {
 public:
  std::byte* in(const Frame& frame) const {
    using enum schedule::Buffer::Space;
    switch (space_) {
      case Arena: return frame.arena + offset_;
      case Input: return static_cast<std::byte*>(frame.inputs[slot_]) + offset_;
      case Output: return static_cast<std::byte*>(frame.outputs[slot_]) + offset_;
      default: return fixed_;
    }
  }

 private:
  friend class CallLayout;

  schedule::Buffer::Space space_ = schedule::Buffer::Space::Weight;
  int64_t slot_ = 0;
  int64_t offset_ = 0;
  std::byte* fixed_ = nullptr;
};

/// The numbers of one call: its sizes, its threads and where its temporaries lie in the arena.
class CallLayout {
 public:
  /// `offsets` is room for a number for each buffer.
  CallLayout(const schedule::Schedule& schedule, const ir::Binding& sizes, int64_t threads,
             std::span<int64_t> offsets);

  int64_t operator[](const ir::Size& size) const { return sizes_[size]; }
  const ir::Binding& sizes() const { return sizes_; }
  int64_t threads() const { return threads_; }

  Address address(schedule::BufferId buffer, const ir::Size& element = 0) const;
  Address address(const schedule::Place& place) const {
    return address(place.buffer, place.geometry.offset);
  }

  /// Room at the end of the arena, which is the asker's alone for the whole call.
  Address reserve(int64_t bytes);
  int64_t arena_bytes() const { return arena_bytes_; }

 private:
  const schedule::Schedule& schedule_;
  const ir::Binding& sizes_;
  int64_t threads_;
  std::span<const int64_t> offsets_;
  int64_t arena_bytes_;
};

}  // namespace braid::engine
