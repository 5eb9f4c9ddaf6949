#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/plan.h"
#include "support/fork_safe_mutex.h"

namespace braid::runtime {

/// One group's plans. When it is full, the plan that has gone unused for longest makes way. A call
/// that finds its plan never waits for another call's compile.
class PlanCache {
 public:
  static constexpr size_t kCapacity = 256;

  /// Calls `make` if no plan suits the frame. Only one thread at a time is inside `make`.
  template <typename Make>
  std::shared_ptr<const Plan> find_or_make(Frame& frame, Make make) {
    if (auto plan = find(frame)) return plan;
    const std::scoped_lock lock(making_);
    if (auto plan = find(frame)) return plan;
    return insert(make());
  }

 private:
  struct Entry {
    std::unique_ptr<const Plan> plan;
    std::atomic<uint64_t> last_use;
  };

  /// Never changed once it is published, apart from its hint.
  struct Snapshot {
    std::vector<std::shared_ptr<Entry>> entries;
    mutable std::atomic<size_t> latest = 0;
  };

  std::shared_ptr<const Snapshot> current();
  std::shared_ptr<const Plan> find(Frame& frame);
  std::shared_ptr<const Plan> insert(std::unique_ptr<const Plan> plan);

  ForkSafeMutex making_;
  ForkSafeMutex publishing_;  ///< held only to copy or swap `snapshot_`
  std::shared_ptr<const Snapshot> snapshot_;
  std::atomic<uint64_t> clock_ = 0;  ///< ticks when calls move from one plan to another
};

}  // namespace braid::runtime
