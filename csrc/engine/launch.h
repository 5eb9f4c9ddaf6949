#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/work/work.h"

namespace braid::engine {

class LoopWork;

/// Independent pieces of work, with their tasks numbered consecutively and dealt out to the
/// threads. A copy may be bound to other sizes.
class Launch {
 public:
  explicit Launch(std::vector<std::unique_ptr<Work>> works);
  Launch(const Launch& other);
  Launch(Launch&&) = default;

  void bind(CallLayout& call);

  int64_t tasks() const { return starts_.back(); }
  /// The tasks that a thread starts on. It gets the same on every call, and finds their data in its
  /// cache.
  Range share(int thread) const { return {shares_[thread], shares_[thread + 1]}; }
  /// The tasks are too little to be worth sharing: they all go to the first thread.
  bool is_serial() const { return is_serial_; }
  /// Loops that are no task, because all threads go through their steps together.
  std::span<const LoopWork* const> team_loops() const {
    return std::span(loops_).first(shares_loops_ ? loops_.size() : 0);
  }

  int64_t cycles() const { return cycles_; }
  int64_t cycles_saved() const { return cycles_saved_; }
  int64_t scratch_bytes() const;

  uint32_t run(int64_t task, const Frame& frame) const;
  /// The weights that a thread's share starts with, if they stream from memory.
  std::span<const std::byte> stream_of(int thread, const Frame& frame) const;
  uint32_t run_tasks(const Frame& frame) const;

 private:
  size_t work_of(int64_t task) const {
    return std::ranges::upper_bound(starts_, task) - starts_.begin() - 1;
  }
  /// Counts and shares out the tasks of the first `count` works, and returns the cycles saved.
  int64_t deal_out(size_t count, int64_t threads);

  std::vector<std::unique_ptr<Work>> works_;  ///< loops come last
  std::vector<const LoopWork*> loops_;
  std::vector<int64_t> starts_;  ///< of the tasks of each work that is dealt out, and their end
  std::vector<int64_t> shares_;
  int64_t cycles_ = 0;
  int64_t cycles_saved_ = 0;
  bool is_serial_ = true;
  bool shares_loops_ = false;
};

/// Runs launches in order on the calling thread, and stops after one that faults.
uint32_t run_alone(std::span<const Launch> launches, const Frame& frame);

}  // namespace braid::engine
