#include "runtime/weights.h"

#include <algorithm>

namespace braid::runtime {
namespace {

// These three only choose between two right ways to run, and are orders of magnitude.
/// Packing writes a weight to fresh pages, which costs about ten reads of it.
constexpr uint64_t kCallsToRepayPacking = 16;
/// Loading a checkpoint and then adjusting it are two changes, and not yet a habit.
constexpr int kEarlyChangesToStopPacking = 3;
/// Spreads the three plans that a wrong review costs over many calls.
constexpr uint64_t kCallsBetweenReviews = 1024;

/// No plan reads any other tensor, and no program can reach a Python number that a trace wrapped.
bool needs_watching(const c10::TensorImpl& tensor) {
  return has_plain_keys(tensor) && tensor.has_storage() && !tensor.is_wrapped_number();
}

}  // namespace

Weights::Weights(const Subgraph& subgraph) : early_changes_(subgraph.weights.size()) {
  divide(subgraph);
}

Weights::Weights(const Subgraph& subgraph, const Weights& before, const c10::StorageImpl* written)
    : early_changes_(before.early_changes_) {
  if (before.have_settled_) std::ranges::fill(early_changes_, 0);
  const bool is_early = before.calls_ <= kCallsToRepayPacking;
  for (const auto& [state, index] : before.watched_) {
    if (!state.is_current()) early_changes_[index] = is_early ? early_changes_[index] + 1 : 0;
    if (state.storage() == written) early_changes_[index] = kEarlyChangesToStopPacking;
  }
  divide(subgraph);
}

void Weights::divide(const Subgraph& subgraph) {
  for (size_t index = 0; index < subgraph.weights.size(); ++index) {
    const Subgraph::Weight& weight = subgraph.weights[index];
    if (early_changes_[index] >= kEarlyChangesToStopPacking) {
      unpacked_.push_back(weight);
    } else if (needs_watching(*weight.tensor.unsafeToTensorImpl())) {
      watched_.push_back({TensorState(weight.tensor.toTensor()), index});
      storages_.push_back(watched_.back().state.storage());
    }
  }
  std::ranges::sort(storages_);
}

bool Weights::admit_call() const {
  // Once the count no longer matters it is not written, so that threads can share its cache line.
  const uint64_t calls = calls_.load(std::memory_order_relaxed) + 1;
  if (calls <= kCallsToRepayPacking + 1 || !unpacked_.empty()) {
    calls_.store(calls, std::memory_order_relaxed);
    if (calls % kCallsBetweenReviews == 0 && have_unpacked_weights_settled()) return false;
  }
  return std::ranges::all_of(watched_, [](const Watched& x) { return x.state.is_current(); });
}

bool Weights::have_unpacked_weights_settled() const {
  Fingerprint all;
  for (const Subgraph::Weight& weight : unpacked_) {
    if (needs_watching(*weight.tensor.unsafeToTensorImpl()))
      all.add(TensorState(weight.tensor.toTensor()).fingerprint());
  }
  const size_t hash = Fingerprint::Hash()(all);
  return have_settled_ = unpacked_hash_.exchange(hash) == hash;
}

bool Weights::assume_unchanged(const c10::StorageImpl* storage) const {
  return std::ranges::binary_search(storages_, storage);
}

}  // namespace braid::runtime
