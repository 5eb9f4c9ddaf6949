#pragma once

#include <span>

#include "ops/tensor.h"

// The strides that eager gives its results. They are exact even on axes of size 0 and 1, where they
// address nothing but still steer the layout of later results. Unlike those of "ir/geometry.h", the
// answers here are exact too, and guarded. The sizes of a geometry must be settled.

namespace braid::ops {

/// Numbered as in torch.
enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// Refuses Preserve, and a channels-last format of the wrong rank.
Strides strides_for(const Shape& shape, MemoryFormat format = MemoryFormat::Contiguous);

bool is_contiguous(const Tensor& x, MemoryFormat format = MemoryFormat::Contiguous);

/// The axes, outermost first, if the window fills its span with no gap and no overlap.
std::optional<Axes> dense_order(const Geometry& x);
/// Eager's `is_non_overlapping_and_dense`.
inline bool is_dense(const Geometry& x) { return ir::is_empty(x.sizes) || dense_order(x); }

/// The format that x's strides resemble, which convolutions, pools and `cat` keep.
MemoryFormat suggest_memory_format(const Tensor& x);

/// The strides of `empty_like(x, memory_format=format)`.
Strides strides_like(const Tensor& x, MemoryFormat format = MemoryFormat::Preserve);

/// The strides of an elementwise result. Earlier operands have more say.
Strides elementwise_strides(const Shape& shape, std::span<const Geometry> operands);

/// The strides that show x's elements as `shape` without a copy, if there are any.
std::optional<Strides> view_strides(const Geometry& x, const Shape& shape);

inline Tensor make_tensor(Value value, MemoryFormat format) {
  return make_tensor(value, strides_for(value->shape, format));
}

}  // namespace braid::ops
