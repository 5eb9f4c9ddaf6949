#pragma once

#include <array>

#include "ops/call.h"

// What convolutions, pools and resizes share. Their tensors end in one to three spatial axes.

namespace braid::ops {

/// One number for each spatial axis, all at least `least`. A single one serves every axis.
Shape sizes_per_axis(const Call& call, std::string_view name, int64_t axes, int64_t least);
/// The same, for numbers that belong to the model, which the plan is tied to.
std::vector<int64_t> per_axis(const Call& call, std::string_view name, int64_t axes, int64_t least);

/// A vector turned to lie along the axis that has `axes_after` more behind it.
Value before_axes(Value x, int64_t axes_after);

/// Walks the leading axes of `x`, and takes the coordinates in each of the others from one of
/// `indices`, which are in range and broadcast to the result's `trailing` axes.
Value gather_trailing(Value x, const std::vector<Value>& indices, const Shape& trailing);

/// Keys's weights, with a = -3/4, for four elements and a point that is `t` past the second.
std::array<Value, 4> cubic_weights(Value t);

}  // namespace braid::ops
