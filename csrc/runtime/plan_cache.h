#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/plan.h"
#include "runtime/weights.h"
#include "support/compile_options.h"
#include "support/fork_safe_mutex.h"

namespace braid::runtime {

/// One group's plans. When it is full, the plan that has gone unused for longest is dropped, and
/// when a weight changes, they all are. A call that has a plan never waits for another call's
/// planning.
class PlanCache {
 public:
  /// Bounds a group's memory, and the time to find that no plan admits a call.
  static constexpr size_t kCapacity = 256;

  /// The subgraph must outlive this.
  PlanCache(const Subgraph& subgraph, const CompileOptions& options);

  /// Reads the inputs into `call`, and finds or makes a plan that admits it.
  std::shared_ptr<const Plan> plan_for(std::span<const c10::IValue> inputs, CallState& call);

 private:
  struct Entry {
    Plan plan;
    std::atomic<uint64_t> last_use;
  };

  /// Never changed once it is published, apart from its hint.
  struct Snapshot {
    std::shared_ptr<const Weights> weights;
    std::vector<std::shared_ptr<Entry>> entries;
    mutable std::atomic<size_t> latest = 0;  ///< the entry to try first
  };
  using SnapshotPtr = std::shared_ptr<const Snapshot>;

  SnapshotPtr current();
  void publish(SnapshotPtr snapshot);
  SnapshotPtr renew_weights(const Snapshot& stale, const c10::StorageImpl* written = nullptr);
  const Plan* find(const Snapshot& snapshot, CallState& call);
  const Plan* find_or_make(SnapshotPtr& snapshot, CallState& call);
  SnapshotPtr insert(const Snapshot& used, Plan plan);

  const Subgraph& subgraph_;
  const CompileOptions options_;
  /// Chosen by the signature's hash, so that threads wait for each other to make the same plan, and
  /// seldom otherwise.
  std::array<ForkSafeMutex, 64> planning_;
  ForkSafeMutex updating_;    ///< held from reading `snapshot_` until its successor is published
  ForkSafeMutex publishing_;  ///< held only to copy or swap `snapshot_`
  SnapshotPtr snapshot_;
  std::atomic<uint64_t> clock_ = 0;  ///< ticks when calls move from one plan to another
};

}  // namespace braid::runtime
