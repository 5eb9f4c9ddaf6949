#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "engine/constant_pool.h"
#include "runtime/subgraph.h"
#include "runtime/tensor_state.h"

namespace braid::runtime {

/// A group's weights, for as long as none of them changes. Plans hold their addresses, and copies
/// that are packed or folded into numbers, while the program that captured them may still write to
/// them or move them. So each call checks them, and a change ends this object and its plans.
///
/// A weight that changes on call after call is left unpacked: plans read it like an input.
class Weights {
 public:
  explicit Weights(const Subgraph& subgraph);

  /// The weights after `before` has ended. One that lies in `written` is left unpacked.
  Weights(const Subgraph& subgraph, const Weights& before, const c10::StorageImpl* written);

  /// Counts a call, and says whether this object and its plans can serve it.
  bool admit_call() const;

  /// Whether plans assume that the storage does not change.
  bool assume_unchanged(const c10::StorageImpl* storage) const;

  std::span<const Subgraph::Weight> unpacked() const { return unpacked_; }
  engine::ConstantPool& constants() const { return constants_; }

 private:
  struct Watched {
    TensorState state;
    size_t index;  ///< among the subgraph's weights
  };

  void divide(const Subgraph& subgraph);
  bool have_unpacked_weights_settled() const;

  /// For each of the subgraph's weights, how many times in a row it has changed before packing it
  /// had paid off.
  std::vector<int> early_changes_;
  std::vector<Watched> watched_;
  std::vector<const c10::StorageImpl*> storages_;  ///< of the watched weights, sorted
  std::vector<Subgraph::Weight> unpacked_;
  mutable engine::ConstantPool constants_;
  mutable std::atomic<uint64_t> calls_ =
      0;  ///< roughly, since threads may lose each other's counts
  mutable std::atomic<size_t> unpacked_hash_ = 0;  ///< at the last review
  mutable std::atomic<bool> have_settled_ = false;
};

}  // namespace braid::runtime
