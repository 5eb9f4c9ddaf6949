#pragma once

#include <atomic>
#include <mutex>
#include <set>

#include "fuser/graphs.h"
#include "runtime/group.h"
#include "support/fork_safe_mutex.h"

namespace braid::fuser {

/// Follows the first call of a fused graph, and warns if its groups fall back and run no kernel.
class IdleWatch {
 public:
  /// The graph's watch, which now waits for one more group.
  static std::shared_ptr<IdleWatch> join(Graph& graph);

  bool is_over() const { return is_over_.load(std::memory_order_relaxed); }
  void run(runtime::Group& group, torch::jit::Stack& stack);

 private:
  /// For a group that ran no kernel. Says whether the graph's call has come to its end.
  bool note_idle(const runtime::Group& group);

  std::atomic<bool> is_over_ = false;
  std::atomic<size_t> groups_ = 0;
  ForkSafeMutex mutex_;
  std::set<const runtime::Group*> idle_;
  std::string reason_;  ///< the first that any of them gave
};

}  // namespace braid::fuser
