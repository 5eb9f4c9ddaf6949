#pragma once

#include <optional>

#include "ops/tensor.h"

namespace braid::ops {

/// The only element of `x`, if it is a whole number that sizes and literals alone decide.
/// torch.jit.trace records arithmetic on sizes in 0-dim tensors, and this reads the results back.
/// A bool gives 0 or 1, and the comparisons behind it are guarded.
std::optional<Size> size_held_by(Value x);
inline std::optional<Size> size_held_by(const Tensor& x) { return size_held_by(x.read()); }

}  // namespace braid::ops
