#pragma once

#include "engine/launch.h"

namespace braid::engine {

/// A schedule as launches of kernels. It runs once the linker has linked and it has been bound, and
/// each copy may be bound to sizes of its own.
class Program {
 public:
  explicit Program(const Context& context);

  void bind(const ir::Binding& sizes, int64_t threads);

  std::span<const Launch> launches() const { return launches_; }
  /// Roughly, for one thread.
  int64_t cycles() const { return cycles_; }
  /// ...and how many of them sharing the launches among the threads saves.
  int64_t cycles_saved() const { return cycles_saved_; }

  int64_t arena_bytes() const { return arena_bytes_; }
  /// For each thread.
  int64_t scratch_bytes() const { return scratch_bytes_; }
  int64_t workspace_bytes() const { return arena_bytes_ + threads_ * scratch_bytes_; }

  uint32_t run(std::span<const Launch> launches, void* const* inputs, void* const* outputs,
               std::byte* workspace) const;

 private:
  const schedule::Schedule* schedule_;
  std::vector<Launch> launches_;
  std::vector<int64_t> arena_offsets_;
  int threads_ = 1;
  int64_t cycles_ = 0;
  int64_t cycles_saved_ = 0;
  int64_t arena_bytes_ = 0;
  int64_t scratch_bytes_ = 0;
};

}  // namespace braid::engine
