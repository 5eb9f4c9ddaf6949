#include "ops/layout.h"

#include <algorithm>
#include <utility>

#include "ops/call.h"

namespace braid::ops {
namespace {

int64_t rank_of(MemoryFormat format) { return format == MemoryFormat::ChannelsLast ? 4 : 5; }

/// A format's axes, innermost first.
Axes inner_to_outer(int64_t rank, MemoryFormat format) {
  Axes order = ir::all_axes(rank);
  if (format != MemoryFormat::Contiguous)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  std::ranges::reverse(order);
  return order;
}

/// In some of eager's rules an empty axis counts as one of size `least_size` = 1, in others as 0.
Strides packed(const Shape& shape, const Axes& inner_first, int64_t least_size) {
  Strides strides(shape.size());
  int64_t step = 1;
  for (const int64_t axis : inner_first) {
    strides[axis] = step;
    step *= std::max(shape[axis], least_size);
  }
  return strides;
}

bool has_format(const Geometry& x, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous && x.numel() == 0) return true;
  if (format != MemoryFormat::Contiguous && x.rank() != rank_of(format)) return false;
  const Strides expected = strides_for(x.sizes, format);
  return std::ranges::all_of(ir::all_axes(x.rank()), [&](int64_t axis) {
    return x.sizes[axis] == 1 || x.strides[axis] == expected[axis];
  });
}

bool is_dense(const Geometry& x) { return x.numel() == 0 || x.is_dense(); }

/// Positive if the operands' strides put axis `a` outside `b`, and negative if inside. The first
/// operand that orders the two decides; if none does, the result is 0.
int compare_axes(const Shape& shape, std::span<const Strides> operands, int64_t a, int64_t b) {
  for (const Strides& strides : operands) {
    if (strides[a] == 0 || strides[b] == 0) continue;
    if (strides[a] != strides[b]) return strides[a] > strides[b] ? 1 : -1;
    if (shape[a] > shape[b]) return 1;
  }
  return 0;
}

/// The axes, innermost first. The comparison is no total order, so only this very insertion sort
/// agrees with TensorIterator.
Axes iteration_order(const Shape& shape, std::span<const Strides> operands) {
  Axes order = inner_to_outer(std::ssize(shape), MemoryFormat::Contiguous);
  for (int64_t next = 1; next < std::ssize(order); ++next) {
    int64_t place = next;
    for (int64_t earlier = next - 1; earlier >= 0; --earlier) {
      const int comparison = compare_axes(shape, operands, order[earlier], order[place]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[earlier], order[std::exchange(place, earlier)]);
    }
  }
  return order;
}

Strides broadcast_strides(const Geometry& x, const Shape& shape) {
  Strides strides(shape.size());
  const int64_t missing = std::ssize(shape) - x.rank();
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (x.sizes[axis] == shape[missing + axis]) strides[missing + axis] = x.strides[axis];
  return strides;
}

/// TensorIterator's shortcut for operands of one shape and one layout.
std::optional<Strides> shared_layout(const Shape& shape, std::span<const Geometry> operands) {
  const auto all = [&](auto holds) { return std::ranges::all_of(operands, holds); };
  if (!all([&](const Geometry& x) { return x.sizes == shape; })) return std::nullopt;
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast})
    if (all([&](const Geometry& x) { return has_format(x, format); }))
      return strides_for(shape, format);
  if (all([&](const Geometry& x) { return is_dense(x) && x.strides == operands[0].strides; }))
    return operands[0].strides;
  return std::nullopt;
}

}  // namespace

Strides strides_for(const Shape& shape, MemoryFormat format) {
  const bool is_plain = format == MemoryFormat::Contiguous;
  require(format != MemoryFormat::Preserve, "there is no memory format to preserve");
  require(is_plain || std::ssize(shape) == rank_of(format), "rank {} cannot be channels-last",
          shape.size());
  return packed(checked_shape(shape), inner_to_outer(std::ssize(shape), format), is_plain ? 1 : 0);
}

bool is_contiguous(const Tensor& x, MemoryFormat format) {
  require(format != MemoryFormat::Preserve, "there is no memory format to preserve");
  return has_format(x.geometry(), format);
}

MemoryFormat suggest_memory_format(const Tensor& x) {
  if ((x.rank() != 4 && x.rank() != 5) || x.numel() == 0 || x.strides()[1] == 0)
    return MemoryFormat::Contiguous;
  const auto format = x.rank() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  int64_t least = 0;
  for (const int64_t axis : inner_to_outer(x.rank(), format)) {
    const bool is_ambiguous = axis == 0 && least == x.strides()[1];
    if (x.strides()[axis] < least || is_ambiguous) return MemoryFormat::Contiguous;
    least = x.strides()[axis] * x.sizes()[axis];
  }
  return format;
}

Strides strides_like(const Tensor& x, MemoryFormat format) {
  if (format != MemoryFormat::Preserve) return strides_for(x.sizes(), format);
  if (is_dense(x.geometry())) return x.strides();
  return packed(x.sizes(), iteration_order(x.sizes(), std::span(&x.strides(), 1)), 1);
}

Strides elementwise_strides(const Shape& shape, std::span<const Geometry> operands) {
  if (auto strides = shared_layout(shape, operands)) return *std::move(strides);
  std::vector<Strides> strides;
  for (const Geometry& x : operands) strides.push_back(broadcast_strides(x, shape));
  const Axes order = iteration_order(shape, strides);
  return packed(checked_shape(shape), order, std::ranges::is_sorted(order, std::greater()) ? 1 : 0);
}

std::optional<Strides> view_strides(const Geometry& x, const Shape& shape) {
  if (x.rank() == 0) return Strides(shape.size(), 1);
  if (x.numel() == 0) return x.sizes == shape ? x.strides : strides_for(shape);

  // Each run of x's axes that is evenly spaced must be shared out among whole axes of the view.
  Strides strides(shape.size());
  int64_t next = std::ssize(shape) - 1;
  for (int64_t axis = x.rank() - 1; axis >= 0;) {
    const int64_t step = x.strides[axis];
    int64_t run = x.sizes[axis--];
    while (axis >= 0 && (x.sizes[axis] == 1 || x.strides[axis] == run * step))
      run *= x.sizes[axis--];
    int64_t covered = 1;
    for (; next >= 0 && (covered < run || shape[next] == 1); covered *= shape[next--])
      strides[next] = covered * step;
    if (covered != run) return std::nullopt;
  }
  return next < 0 ? std::optional(strides) : std::nullopt;
}

}  // namespace braid::ops
