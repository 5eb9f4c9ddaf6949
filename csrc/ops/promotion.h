#pragma once

#include <span>

#include "ops/tensor.h"

namespace braid::ops {

/// TorchScript passes a dtype as torch's number for it. Gives nothing for one that Braid lacks.
std::optional<DType> dtype_from_code(int64_t code);
int64_t code_of(DType type);

/// Of a floating type; that of float64 for any other.
double greatest_finite(DType type);

DType promote_types(DType a, DType b);

/// The dtype of a result computed from `operands`: 0-dim tensors count only if they are of a higher
/// category (bool, integer, float) than the rest, and so do wrapped numbers after them.
DType result_type(std::span<const Tensor> operands, DType default_dtype);

/// Whether an in-place op may store a result of type `from` into a tensor of type `to`.
bool can_cast(DType from, DType to);

}  // namespace braid::ops
