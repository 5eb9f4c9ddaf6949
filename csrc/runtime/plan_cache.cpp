#include "runtime/plan_cache.h"

#include <algorithm>
#include <mutex>

#include "runtime/planning/make_plan.h"
#include "support/counters.h"
#include "support/error.h"

namespace braid::runtime {
namespace {

/// The storage, if any, that the plan writes to as an input and also takes for an unchanging
/// weight.
const c10::StorageImpl* written_weight(const Plan& plan, const CallState& call,
                                       const Weights& weights) {
  const auto* computation = std::get_if<Computation>(&plan.action);
  if (computation == nullptr) return nullptr;
  for (const size_t leaf : computation->written_leaves) {
    const c10::TensorImpl* tensor = call.signature.leaves()[leaf]->unsafeToTensorImpl();
    const c10::StorageImpl* storage = tensor->unsafe_storage().unsafeGetStorageImpl();
    if (weights.assume_unchanged(storage)) return storage;
  }
  return nullptr;
}

}  // namespace

PlanCache::PlanCache(const Subgraph& subgraph, const CompileOptions& options)
    : subgraph_(subgraph),
      options_(options),
      snapshot_(std::make_shared<Snapshot>(std::make_shared<Weights>(subgraph))) {}

std::shared_ptr<const Plan> PlanCache::plan_for(std::span<const c10::IValue> inputs,
                                                CallState& call) {
  SnapshotPtr snapshot = current();
  if (!snapshot->weights->admit_call()) snapshot = renew_weights(*snapshot);
  while (true) {
    call.signature.read(subgraph_, inputs, snapshot->weights->unpacked());
    const Plan* plan = find(*snapshot, call);
    if (plan == nullptr) plan = find_or_make(snapshot, call);
    const c10::StorageImpl* written = written_weight(*plan, call, *snapshot->weights);
    if (written == nullptr) return {std::move(snapshot), plan};
    snapshot = renew_weights(*snapshot, written);
  }
}

PlanCache::SnapshotPtr PlanCache::current() {
  const std::scoped_lock lock(publishing_);
  return snapshot_;
}

void PlanCache::publish(SnapshotPtr snapshot) {
  const std::scoped_lock lock(publishing_);
  snapshot_.swap(snapshot);
}

PlanCache::SnapshotPtr PlanCache::renew_weights(const Snapshot& stale,
                                                const c10::StorageImpl* written) {
  SnapshotPtr latest;  // It outlives the lock, since freeing a tensor can wait for Python's.
  const std::scoped_lock lock(updating_);
  latest = current();
  if (latest->weights != stale.weights) return latest;  // Another thread was first.
  auto next =
      std::make_shared<Snapshot>(std::make_shared<Weights>(subgraph_, *stale.weights, written));
  publish(next);
  return next;
}

const Plan* PlanCache::find(const Snapshot& snapshot, CallState& call) {
  const auto& entries = snapshot.entries;
  if (entries.empty()) return nullptr;
  const auto admits = [&](const auto& entry) { return entry->plan.guards.admit(call); };
  const auto& latest = entries[snapshot.latest.load(std::memory_order_relaxed)];
  if (admits(latest)) return &latest->plan;

  const auto found = std::ranges::find_if(entries, admits);
  if (found == entries.end()) return nullptr;
  (*found)->last_use = ++clock_;
  snapshot.latest.store(found - entries.begin(), std::memory_order_relaxed);
  return &(*found)->plan;
}

/// Replaces `snapshot` with one that has the same weights, and holds the plan.
const Plan* PlanCache::find_or_make(SnapshotPtr& snapshot, CallState& call) {
  const size_t hash = Fingerprint::Hash()(Fingerprint().add(call.signature.words()));
  const std::scoped_lock lock(planning_[hash % planning_.size()]);
  if (SnapshotPtr latest = current(); latest->weights == snapshot->weights) {
    snapshot = std::move(latest);
    if (const Plan* plan = find(*snapshot, call)) return plan;
  }
  Plan plan = make_plan(subgraph_, call.signature, options_, *snapshot->weights);
  invariant(plan.guards.admit(call), "a plan admits the call that it was made for");
  count(Counter::PlansBuilt);
  snapshot = insert(*snapshot, std::move(plan));
  return &snapshot->entries.back()->plan;
}

PlanCache::SnapshotPtr PlanCache::insert(const Snapshot& used, Plan plan) {
  SnapshotPtr latest;  // It outlives the lock, so a dropped plan is destroyed outside it.
  const std::scoped_lock lock(updating_);
  latest = current();
  // If a weight changed meanwhile, the plan serves this call alone.
  const bool is_kept = latest->weights == used.weights;
  auto next = std::make_shared<Snapshot>(used.weights);
  if (is_kept) next->entries = latest->entries;
  if (next->entries.size() == kCapacity)
    next->entries.erase(std::ranges::min_element(
        next->entries, {}, [](const auto& entry) { return entry->last_use.load(); }));
  next->latest = next->entries.size();
  next->entries.push_back(std::make_shared<Entry>(std::move(plan), ++clock_));
  if (is_kept) publish(next);
  return next;
}

}  // namespace braid::runtime
