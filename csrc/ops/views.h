#pragma once

#include "ops/layout.h"

// Eager's views, and the copies made where no view will do, with eager's checks and strides. A
// `dim` may be negative.

namespace braid::ops {

/// Clamps its bounds as Python does.
Tensor slice(const Tensor& x, int64_t dim, const Size& start, const Size& end,
             const Size& step = 1);
Tensor narrow(const Tensor& x, int64_t dim, const Size& start, const Size& length);
Tensor select(const Tensor& x, int64_t dim, const Size& index);
Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2);
Tensor unsqueeze(const Tensor& x, int64_t dim);
Tensor permute(const Tensor& x, const std::vector<int64_t>& dims);
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
/// A size of -1 keeps x's own.
Tensor expand(const Tensor& x, const Shape& shape);

/// Eager's `contiguous`: x itself if it already is.
Tensor contiguous(const Tensor& x, MemoryFormat format = MemoryFormat::Contiguous);

/// Eager's `clone`.
Tensor clone(const Tensor& x, MemoryFormat format = MemoryFormat::Preserve);

/// The copy that the functional form of a write, such as `slice_scatter`, starts from.
Tensor clone_for_writing(const Tensor& x);

/// Eager's `reshape`: a view where strides allow one. One size may be -1.
Tensor reshape(const Tensor& x, const Shape& shape);

/// `shape` with its -1 worked out.
Shape infer_shape(Shape shape, const Size& numel);

}  // namespace braid::ops
