#include "runtime/plan_cache.h"

#include <algorithm>

namespace braid::runtime {

std::shared_ptr<const PlanCache::Snapshot> PlanCache::current() {
  const std::scoped_lock lock(publishing_);
  return snapshot_;
}

std::shared_ptr<const Plan> PlanCache::find(Frame& frame) {
  std::shared_ptr<const Snapshot> snapshot = current();
  if (!snapshot) return nullptr;
  const auto& entries = snapshot->entries;
  size_t found = snapshot->latest.load(std::memory_order_relaxed);
  if (!entries[found]->plan->suits(frame)) {
    found = std::ranges::find_if(entries,
                                 [&](const auto& entry) { return entry->plan->suits(frame); }) -
            entries.begin();
    if (found == entries.size()) return nullptr;
    entries[found]->last_use = ++clock_;
    snapshot->latest.store(found, std::memory_order_relaxed);
  }
  const Plan* plan = entries[found]->plan.get();
  return {std::move(snapshot), plan};
}

std::shared_ptr<const Plan> PlanCache::insert(std::unique_ptr<const Plan> plan) {
  auto next = std::make_shared<Snapshot>();
  std::shared_ptr<const Snapshot> previous = current();
  if (previous) next->entries = previous->entries;
  if (next->entries.size() == kCapacity)
    next->entries.erase(std::ranges::min_element(
        next->entries, {}, [](const auto& entry) { return entry->last_use.load(); }));
  next->latest = next->entries.size();
  const Plan* inserted = plan.get();
  next->entries.emplace_back(new Entry{std::move(plan), ++clock_});

  // `previous` outlives the lock, so an evicted plan is destroyed outside it.
  const std::scoped_lock lock(publishing_);
  snapshot_ = next;
  return {std::move(next), inserted};
}

}  // namespace braid::runtime
