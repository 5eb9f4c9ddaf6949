#pragma once

#include "ops/call.h"

namespace braid::ops {

/// What the reductions share: the arguments "dim" and "keepdim", and the shape of the result.
class Reduction {
 public:
  /// No dim, or an empty list of them, means every axis.
  explicit Reduction(const Call& call);

  /// Sorted; empty for a 0-dim tensor.
  const Axes& axes() const { return axes_; }
  /// How many elements are folded into each result.
  const Size& extent() const { return extent_; }
  /// For a fold that has no identity.
  void require_elements() const { require(guard(extent_ > 0), "it reduces over no elements"); }

  Value fold(ir::Op op, Value x) const { return ir::reduce(op, x, axes_); }

  /// A new tensor from a value that still has the reduced axes, with size 1.
  Tensor result(Value value, DType type) const;

 private:
  Axes axes_;
  Size extent_ = 1;
  Shape result_shape_;
};

/// x with at least one axis, for the ops that treat a 0-dim tensor as a row of one.
inline Value as_row(Value x) { return x->rank() == 0 ? ir::reshape(x, {1}) : x; }

/// The first argument, converted to `type` and then widened.
inline Value read_self_as(const Call& call, DType type) {
  return ir::cast(call.self().read(type), ir::compute_type(type));
}

}  // namespace braid::ops
