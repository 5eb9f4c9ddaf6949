#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/work/work.h"

namespace braid::engine {

/// Independent pieces of work, with their tasks numbered consecutively and dealt out to the
/// threads.
class Launch {
 public:
  Launch(std::vector<std::unique_ptr<Work>> works, int threads);

  int64_t tasks() const { return starts_.back(); }
  /// The tasks that a thread starts on. It gets the same on every call, and finds their data in its
  /// cache.
  Range share(int thread) const { return {shares_[thread], shares_[thread + 1]}; }
  /// Too little to be worth sharing: it all goes to the first thread.
  bool is_serial() const { return cycles_saved_ == 0; }
  int64_t cycles_saved() const { return cycles_saved_; }
  int64_t scratch_bytes() const;

  uint32_t run(int64_t task, const Frame& frame) const;
  uint32_t run_all(const Frame& frame) const;

 private:
  std::vector<std::unique_ptr<Work>> works_;
  std::vector<int64_t> starts_{0};
  std::vector<int64_t> shares_;
  int64_t cycles_saved_ = 0;
};

/// Whether threads would save more than it costs to wake them.
bool is_worth_a_team(std::span<const Launch> launches);

/// Runs launches in order, and stops after one that faults. With several threads, that is one
/// parallel region of PyTorch's OpenMP pool; thread t's scratch lies t * `scratch_bytes` after the
/// frame's.
uint32_t run_launches(std::span<const Launch> launches, const Frame& frame, int threads,
                      int64_t scratch_bytes);

}  // namespace braid::engine
