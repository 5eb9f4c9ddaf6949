#pragma once

#include "ir/build.h"

// What the passes on products ask about an operand.

namespace braid::schedule {

/// A view's window; for any other value, the window that shows it as it is.
inline ir::Geometry window_of(ir::Value value) {
  const auto* view = value->as<ir::View>();
  return view != nullptr ? view->geometry : ir::Geometry::contiguous(value->shape);
}

inline bool is_broadcast_along(ir::Value value, int64_t axis) {
  const auto* view = value->as<ir::View>();
  return same(value->shape[axis], 1) || value->is<ir::Literal>() ||
         (view != nullptr && same(view->geometry.strides[axis], 0));
}

/// If `value` was widened from half precision, the original; otherwise null.
inline ir::Value before_widening(ir::Value value) {
  if (const auto* view = value->as<ir::View>()) {
    const ir::Value source = before_widening(value->operands[0]);
    return source ? ir::view(source, view->geometry) : ir::Value();
  }
  const bool is_widened = value->is(ir::Op::Cast) && ir::is_half(value->operands[0]->dtype);
  return is_widened ? value->operands[0] : ir::Value();
}

/// The number of batch axes of a matrix, up to the last one that it varies along.
inline int64_t varying_batch_rank(ir::Value matrix) {
  int64_t rank = matrix->rank() - 2;
  while (rank > 0 && is_broadcast_along(matrix, rank - 1)) --rank;
  return rank;
}

/// The first matrix of the batch axes from `rank` on.
inline ir::Value drop_batch_axes(ir::Value matrix, int64_t rank) {
  while (matrix->rank() - 2 > rank) matrix = ir::select_index(matrix, rank, 0);
  return matrix;
}

}  // namespace braid::schedule
