#pragma once

#include "ops/tensor.h"

// Eager's views, with eager's checks and strides. A `dim` may be negative.

namespace braid::ops {

/// Clamps its bounds as Python does.
Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step = 1);
Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length);
Tensor select(const Tensor& x, int64_t dim, int64_t index);
Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2);
Tensor unsqueeze(const Tensor& x, int64_t dim);
Tensor permute(const Tensor& x, const std::vector<int64_t>& dims);
Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1);
/// A size of -1 keeps x's own.
Tensor expand(const Tensor& x, const Shape& shape);

}  // namespace braid::ops
