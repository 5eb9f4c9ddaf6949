#pragma once

#include "ops/call.h"
#include "ops/tensor.h"

namespace braid::ops {

/// The elements of an int32 or int64 tensor, as int64.
Value read_index(const Tensor& index);

/// Indices into an axis of that size. One out of range makes the kernel report a fault.
Value checked_index(const Tensor& index, const Size& size);
/// The same, except that a negative index counts from the end.
Value wrapped_index(const Tensor& index, const Size& size);

/// An index of `gather` or `scatter` may be no larger than `shape`, except along `free_axis`.
void require_fits(const Shape& index, const Shape& shape, int64_t free_axis = -1);

/// Addresses `axis` by an index tensor, and walks every other axis of a table of that rank.
ir::Indexing along_axis(int64_t axis, int64_t rank);

/// `x[indices]`, as the arguments of ir::gather or ir::scatter.
struct AdvancedIndex {
  /// Reads a `Tensor?[]` of integer indices.
  AdvancedIndex(const Tensor& x, const std::vector<Tensor>& tensors);

  std::vector<Value> indices;
  ir::Indexing indexing;
  Shape shape;
  Strides strides;  ///< that eager gives the result
};

/// For an embedding whose weight needs a gradient.
inline void require_plain_row_gradients(const Call& call) {
  require(!call.flag("sparse") && !call.flag("scale_grad_by_freq"),
          "the gradient is sparse, or scaled by frequency");
}

}  // namespace braid::ops
