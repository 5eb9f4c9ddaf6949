#pragma once

#include "engine/team.h"

namespace braid::engine {

/// A schedule, compiled.
class Program {
 public:
  Program(const schedule::Schedule& schedule, const schedule::Config& config);

  int64_t launches() const { return std::ssize(launches_); }
  /// For the arena and the threads' scratch.
  int64_t workspace_bytes() const { return arena_bytes_ + threads_ * scratch_bytes_; }

  uint32_t run(Range launches, void* const* inputs, void* const* outputs,
               std::byte* workspace) const;

 private:
  std::vector<std::shared_ptr<const codegen::MachineCode>> code_;
  std::vector<Launch> launches_;
  int threads_ = 1;
  int64_t arena_bytes_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace braid::engine
