#pragma once

#include "ops/tensor.h"

namespace braid::ops {

/// Eager's `matmul` on values of one dtype. The result of halves is float32, not yet rounded.
Value product(Value a, Value b);

/// x times the transpose of `weight`, plus `bias` if there is one, and likewise unrounded.
Value project(Value x, Value weight, Value bias = {});

/// The elements of a tensor, or no value if it was not given.
inline Value read_optional(const Tensor& x) { return x ? x.read() : Value(); }

}  // namespace braid::ops
