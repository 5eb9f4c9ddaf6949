#pragma once

#include <cstdint>
#include <source_location>
#include <span>
#include <vector>

#include "ir/sizes/size.h"

namespace braid::ir {

using Shape = std::vector<Size>;
using Strides = std::vector<Size>;
using Axes = std::vector<int64_t>;  ///< never negative

Size numel(std::span<const Size> shape);

/// Whether each pair is one expression. Sizes that only happen to be equal are not.
bool same(const Shape& a, const Shape& b);
/// Whether the shapes are equal now, with the guards that keep the answer.
bool guard_equal(const Shape& a, const Shape& b,
                 std::source_location where = std::source_location::current());

/// Whether an extent is the constant 0. Any other shape may still be empty in some calls.
bool is_empty(const Shape& shape);
/// Whether the shape is empty now, with the guards that keep the answer.
bool guard_empty(const Shape& shape, std::source_location where = std::source_location::current());

bool is_constant(const Shape& shape);
/// Each size's `fixed()`.
std::vector<int64_t> fixed(const Shape& shape,
                           std::source_location where = std::source_location::current());
Shape as_sizes(std::span<const int64_t> numbers);

Strides contiguous_strides(const Shape& shape);
/// Strides that pack `shape` densely with the axes in `order`, outermost first.
Strides dense_strides(const Shape& shape, const Axes& order);

/// 0, 1, ..., rank - 1.
Axes all_axes(int64_t rank);
Axes inverse_permutation(const Axes& order);

/// Of two sizes that a guard makes equal, the one to go on with. The order does not matter.
Size simpler_of(const Size& a, const Size& b);

/// Guards which axes broadcast. Throws Unsupported if the shapes do not.
Shape broadcast_shapes(const Shape& a, const Shape& b);

}  // namespace braid::ir
