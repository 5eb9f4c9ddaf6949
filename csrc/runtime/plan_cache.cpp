#include "runtime/plan_cache.h"

#include <algorithm>
#include <mutex>

#include <malloc.h>

#include "runtime/planning/make_plan.h"
#include "support/counters.h"
#include "support/error.h"

namespace braid::runtime {
namespace {

constexpr int64_t kOpsOfAModel = 200;

/// The storage, if any, that the plan writes to as an input and also takes for an unchanging
/// weight.
const c10::StorageImpl* written_weight(const Plan& plan, const Signature& call,
                                       const Weights& weights) {
  const auto* computation = std::get_if<Computation>(&plan.action);
  if (computation == nullptr) return nullptr;
  for (const size_t leaf : computation->written_leaves) {
    const c10::TensorImpl* tensor = call.leaves()[leaf]->unsafeToTensorImpl();
    const c10::StorageImpl* storage = tensor->unsafe_storage().unsafeGetStorageImpl();
    if (weights.assume_unchanged(storage)) return storage;
  }
  return nullptr;
}

/// Equal for calls that are likely to share a plan.
size_t hash_of(const Signature& call) {
  Fingerprint key = Fingerprint().add(call.words());
  for (const int64_t extent : call.extents()) key.add(ir::size_class(extent).least);
  return Fingerprint::Hash()(key);
}

/// Why the plan does not serve the call.
std::string objection_of(PlanCache::Entry& entry, Signature& call) {
  const Guards& guards = entry.plan.guards;
  if (guards.modes != call.modes()) return "a mode or the number of threads differs";
  if (guards.words != call.words()) {
    return "a type, a rank, a layout or one of the small sizes that plans fix differs";
  }
  if (!guards.admit_kind(call)) return "the inputs share memory in another way";
  const BoundPlanPool::Loan bound = entry.pool.borrow();
  return bound->bind(call) ? "" : bound->objection();
}

}  // namespace

PlanCache::PlanCache(const Subgraph& subgraph, const CompileOptions& options)
    : subgraph_(subgraph),
      options_(options),
      snapshot_(std::make_shared<Snapshot>(std::make_shared<Weights>(subgraph))) {}

PlanCache::Match PlanCache::plan_for(std::span<const c10::IValue> inputs, Signature& call) {
  SnapshotPtr snapshot = current();
  if (!snapshot->weights->admit_call()) snapshot = renew_weights(*snapshot);
  while (true) {
    call.read(subgraph_, inputs, snapshot->weights->unpacked());
    Found found = find(*snapshot, call);
    if (!found.bound) found = find_or_make(snapshot, call);
    const c10::StorageImpl* written = written_weight(found.entry->plan, call, *snapshot->weights);
    if (written == nullptr) return {{std::move(snapshot), found.entry}, std::move(found.bound)};
    found = {};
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

PlanCache::Found PlanCache::find(const Snapshot& snapshot, Signature& call) {
  const auto& entries = snapshot.entries;
  const size_t latest = snapshot.latest.load(std::memory_order_relaxed);
  for (size_t step = 0; step < entries.size(); ++step) {
    const size_t index = latest + step - (latest + step < entries.size() ? 0 : entries.size());
    Entry& entry = *entries[index];
    if (!entry.plan.guards.admit_kind(call)) continue;
    BoundPlanPool::Loan bound = entry.pool.borrow();
    if (!bound->bind(call)) continue;
    if (index != latest) {
      entry.last_use = ++clock_;
      snapshot.latest.store(index, std::memory_order_relaxed);
    }
    return {&entry, std::move(bound)};
  }
  return {};
}

/// Replaces `snapshot` with one that has the same weights, and holds the plan.
PlanCache::Found PlanCache::find_or_make(SnapshotPtr& snapshot, Signature& call) {
  const std::scoped_lock lock(planning_[hash_of(call) % planning_.size()]);
  if (SnapshotPtr latest = current(); latest->weights == snapshot->weights) {
    snapshot = std::move(latest);
    if (Found found = find(*snapshot, call); found.bound) return found;
  }
  Plan plan = make_plan(subgraph_, call, options_, *snapshot->weights);
  count(Counter::PlansBuilt);
  // Planning a model frees tens of megabytes in small pieces, which malloc would otherwise keep.
  if (subgraph_.op_count >= kOpsOfAModel) malloc_trim(0);
  if (!snapshot->entries.empty()) {
    plan.cause = objection_of(*snapshot->entries[snapshot->latest], call);
  }
  snapshot = insert(*snapshot, std::move(plan));
  Found found = find(*snapshot, call);
  invariant(found.bound != nullptr, "a plan admits the call that it was made for");
  return found;
}

PlanCache::SnapshotPtr PlanCache::insert(const Snapshot& used, Plan plan) {
  SnapshotPtr latest;  // It outlives the lock, so a dropped plan is destroyed outside it.
  const std::scoped_lock lock(updating_);
  latest = current();
  // If a weight changed meanwhile, the plan serves this call alone.
  const bool is_kept = latest->weights == used.weights;
  auto next = std::make_shared<Snapshot>(used.weights);
  if (is_kept) next->entries = latest->entries;
  const auto is_prepared = [](const auto& entry) { return entry->is_prepared.load(); };
  if (next->entries.size() >= kCapacity + std::ranges::count_if(next->entries, is_prepared)) {
    next->entries.erase(std::ranges::min_element(next->entries, {}, [&](const auto& entry) {
      return std::pair(is_prepared(entry), entry->last_use.load());
    }));
  }
  next->latest = next->entries.size();
  next->entries.push_back(std::make_shared<Entry>(std::move(plan), ++clock_));
  if (is_kept) publish(next);
  return next;
}

}  // namespace braid::runtime
