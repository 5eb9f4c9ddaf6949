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
  Size step = 1;
  for (const int64_t axis : inner_first) {
    strides[axis] = step;
    step *= same(shape[axis], 0) ? Size(least_size) : shape[axis];
  }
  return strides;
}

bool has_format(const Geometry& x, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous && x.is_contiguous()) return true;
  if (format != MemoryFormat::Contiguous && x.rank() != rank_of(format)) return false;
  Strides expected = strides_for(x.sizes, format);
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (same(x.sizes[axis], 1)) expected[axis] = x.strides[axis];
  return guard_equal(x.strides, expected);
}

/// Positive if the operands' strides put axis `a` outside `b`, and negative if inside. The first
/// operand that orders the two decides; if none does, the result is 0.
int compare_axes(const Shape& shape, std::span<const Strides> operands, int64_t a, int64_t b) {
  for (const Strides& strides : operands) {
    if (guard(strides[a] == 0) || guard(strides[b] == 0)) continue;
    if (guard(strides[a] > strides[b])) return 1;
    if (guard(strides[a] < strides[b])) return -1;
    if (guard(shape[a] > shape[b])) return 1;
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
    if (guard(x.sizes[axis] == shape[missing + axis])) strides[missing + axis] = x.strides[axis];
  return strides;
}

/// TensorIterator's shortcut for operands of one shape and one layout.
std::optional<Strides> shared_layout(const Shape& shape, std::span<const Geometry> operands) {
  const auto all = [&](auto holds) { return std::ranges::all_of(operands, holds); };
  if (!all([&](const Geometry& x) { return guard_equal(x.sizes, shape); })) return std::nullopt;
  for (const MemoryFormat format : {MemoryFormat::Contiguous, MemoryFormat::ChannelsLast})
    if (all([&](const Geometry& x) { return has_format(x, format); }))
      return strides_for(shape, format);
  const Strides& first = operands[0].strides;
  if (all([&](const Geometry& x) { return is_dense(x) && guard_equal(x.strides, first); }))
    return first;
  return std::nullopt;
}

/// TensorIterator's general rule.
Strides sorted_layout(const Shape& shape, std::span<const Geometry> operands) {
  std::vector<Strides> strides;
  for (const Geometry& x : operands) strides.push_back(broadcast_strides(x, shape));
  const Axes order = iteration_order(shape, strides);
  return packed(checked_shape(shape), order, std::ranges::is_sorted(order, std::greater()) ? 1 : 0);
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

std::optional<Axes> dense_order(const Geometry& x) {
  Axes left = ir::all_axes(x.rank());
  Axes order;
  for (Size step = 1; !left.empty();) {
    // An axis that plainly fits spares the guards on the others.
    auto next = std::ranges::find_if(
        left, [&](int64_t axis) { return same(x.sizes[axis], 1) || same(x.strides[axis], step); });
    if (next == left.end())
      next =
          std::ranges::find_if(left, [&](int64_t axis) { return guard(x.strides[axis] == step); });
    if (next == left.end()) return std::nullopt;
    step *= x.sizes[*next];
    order.insert(order.begin(), *next);
    left.erase(next);
  }
  return order;
}

MemoryFormat suggest_memory_format(const Tensor& x) {
  if ((x.rank() != 4 && x.rank() != 5) || x.is_empty() || guard(x.strides()[1] == 0))
    return MemoryFormat::Contiguous;
  const auto format = x.rank() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  Size least = 0;
  for (const int64_t axis : inner_to_outer(x.rank(), format)) {
    const bool is_ambiguous = axis == 0 && guard(least == x.strides()[1]);
    if (guard(x.strides()[axis] < least) || is_ambiguous) return MemoryFormat::Contiguous;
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
  const Strides row_major = strides_for(shape);
  const auto is_plain = [&](const Geometry& x) {
    return same(x.sizes, shape) && x.is_contiguous();
  };
  if (std::ranges::all_of(operands, is_plain)) return row_major;
  // Eager tries its shortcut first. That agrees wherever the general rule gives row-major order,
  // and it would guard whether a crop happens to keep everything.
  const Strides sorted = sorted_layout(shape, operands);
  if (same(sorted, row_major) && !is_empty(shape)) return row_major;
  return shared_layout(shape, operands).value_or(sorted);
}

std::optional<Strides> view_strides(const Geometry& x, const Shape& shape) {
  if (x.rank() == 0) return Strides(shape.size(), 1);
  if (is_empty(x.sizes)) return guard_equal(x.sizes, shape) ? x.strides : strides_for(shape);

  // Each run of x's axes that is evenly spaced must be shared out among whole axes of the view.
  Strides strides(shape.size());
  int64_t next = std::ssize(shape) - 1;
  for (int64_t axis = x.rank() - 1; axis >= 0;) {
    const Size step = x.strides[axis];
    Size run = x.sizes[axis--];
    while (axis >= 0 && (same(x.sizes[axis], 1) || guard(x.strides[axis] == run * step)))
      run *= x.sizes[axis--];
    Size covered = 1;
    for (; next >= 0 && (same(shape[next], 1) || guard(covered < run)); covered *= shape[next--])
      strides[next] = covered * step;
    if (guard(covered != run)) return std::nullopt;
  }
  return next < 0 ? std::optional(strides) : std::nullopt;
}

}  // namespace braid::ops
