#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "runtime/bound_plan.h"
#include "runtime/weights.h"
#include "support/compile_options.h"
#include "support/fork_safe_mutex.h"

namespace braid::runtime {

/// One group's plans. When it is full, the plan that has gone unused for longest is dropped, and
/// when a weight changes, they all are. A call that has a plan never waits for another call's
/// planning.
class PlanCache {
 public:
  struct Entry {
    Entry(Plan made, uint64_t now) : plan(std::move(made)), last_use(now) {}

    const Plan plan;
    BoundPlanPool pool{plan};
    std::atomic<uint64_t> last_use;
    std::atomic<bool> is_prepared = false;  ///< so it is never dropped to make room
  };

  /// A plan that is bound to a call.
  struct Match {
    std::shared_ptr<Entry> entry;
    BoundPlanPool::Loan bound;
  };

  /// Bounds a group's memory, and the time to find that no plan admits a call.
  static constexpr size_t kCapacity = 256;

  /// The subgraph must outlive this.
  PlanCache(const Subgraph& subgraph, const CompileOptions& options);

  /// Reads the inputs into `call`, and finds or makes a plan that admits it.
  Match plan_for(std::span<const c10::IValue> inputs, Signature& call);

 private:
  /// Never changed once it is published, apart from its hint.
  struct Snapshot {
    std::shared_ptr<const Weights> weights;
    std::vector<std::shared_ptr<Entry>> entries;
    mutable std::atomic<size_t> latest = 0;  ///< the entry to try first
  };
  using SnapshotPtr = std::shared_ptr<const Snapshot>;

  /// Like a Match, but valid only while its snapshot is held.
  struct Found {
    Entry* entry = nullptr;
    BoundPlanPool::Loan bound;
  };

  SnapshotPtr current();
  void publish(SnapshotPtr snapshot);
  SnapshotPtr renew_weights(const Snapshot& stale, const c10::StorageImpl* written = nullptr);
  Found find(const Snapshot& snapshot, Signature& call);
  Found find_or_make(SnapshotPtr& snapshot, Signature& call);
  SnapshotPtr insert(const Snapshot& used, Plan plan);

  const Subgraph& subgraph_;
  const CompileOptions options_;
  /// Chosen by a hash of the call's kind and size classes, so that threads wait for each other to
  /// make the same plan, and seldom otherwise.
  std::array<ForkSafeMutex, 64> planning_;
  ForkSafeMutex updating_;    ///< held from reading `snapshot_` until its successor is published
  ForkSafeMutex publishing_;  ///< held only to copy or swap `snapshot_`
  SnapshotPtr snapshot_;
  std::atomic<uint64_t> clock_ = 0;  ///< ticks when calls move from one plan to another
};

}  // namespace braid::runtime
