#include "ir/geometry.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <variant>

#include <fmt/ranges.h>

#include "support/error.h"

namespace braid::ir {
namespace {

std::optional<Split> split_at(const Geometry& positions, int64_t boundary) {
  for (int64_t axis = 0; axis < positions.rank(); ++axis) {
    const int64_t step = std::abs(positions.strides[axis]);
    if (step == 0 || step >= boundary || boundary % step != 0) continue;
    const int64_t factor = boundary / step;
    if (positions.sizes[axis] > factor && positions.sizes[axis] % factor == 0) {
      return Split{axis, factor};
    }
  }
  return std::nullopt;
}

/// Long division of `outer`'s positions by the sizes of `inner`, innermost first. The result is
/// affine exactly when no remainder carries into the next axis.
std::variant<Geometry, std::optional<Split>> try_compose(Geometry outer, const Geometry& inner) {
  const Geometry axes = inner.coalesced();
  Geometry result{outer.sizes, Strides(outer.rank()), axes.offset};
  for (int64_t d = axes.rank() - 1; d >= 0; --d) {
    Geometry coordinate = outer;
    if (d > 0) {
      const int64_t size = axes.sizes[d];
      for (int64_t& stride : coordinate.strides) stride %= size;
      coordinate.offset %= size;
      if (coordinate.first() < 0 || coordinate.last() >= size) return split_at(outer, size);
      for (int64_t& stride : outer.strides) stride /= size;
      outer.offset /= size;
    }
    for (int64_t axis = 0; axis < result.rank(); ++axis) {
      if (result.sizes[axis] > 1)
        result.strides[axis] += coordinate.strides[axis] * axes.strides[d];
    }
    result.offset += coordinate.offset * axes.strides[d];
  }
  return result;
}

}  // namespace

int64_t numel(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count)) unsupported("a tensor's size overflows");
  }
  return count;
}

Strides contiguous_strides(const Shape& shape) {
  return dense_strides(shape, all_axes(std::ssize(shape)));
}

Strides dense_strides(const Shape& shape, const Axes& order) {
  Strides strides(shape.size());
  int64_t stride = 1;
  for (const int64_t axis : order | std::views::reverse) {
    strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride)) {
      unsupported("a tensor's size overflows");
    }
  }
  return strides;
}

Axes all_axes(int64_t rank) {
  Axes axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

Axes inverse_permutation(const Axes& order) {
  Axes inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& size = shape[a.size() - b.size() + i];
    if (size == 1) {
      size = b[i];
    } else if (b[i] != 1 && b[i] != size) {
      unsupported("shapes {} and {} do not broadcast", a, b);
    }
  }
  return shape;
}

bool Geometry::is_contiguous() const {
  int64_t expected = 1;
  for (int64_t axis = rank() - 1; axis >= 0; --axis) {
    if (sizes[axis] != 1 && strides[axis] != expected) return numel() == 0;
    expected *= sizes[axis];
  }
  return true;
}

bool Geometry::is_dense() const { return permuted(memory_order()).is_contiguous(); }

bool Geometry::may_self_overlap() const {
  if (numel() == 0) return false;
  const Axes order = memory_order();
  int64_t reach = 0;
  for (const int64_t axis : order | std::views::reverse) {
    if (sizes[axis] == 1) continue;
    if (std::abs(strides[axis]) <= reach) return true;
    reach += std::abs(strides[axis]) * (sizes[axis] - 1);
  }
  return false;
}

int64_t Geometry::first() const {
  int64_t position = offset;
  for (int64_t d = 0; d < rank(); ++d)
    position += std::min<int64_t>(strides[d], 0) * (sizes[d] - 1);
  return position;
}

int64_t Geometry::last() const {
  int64_t position = offset;
  for (int64_t d = 0; d < rank(); ++d)
    position += std::max<int64_t>(strides[d], 0) * (sizes[d] - 1);
  return position;
}

Axes Geometry::memory_order() const {
  Axes order = all_axes(rank());
  std::ranges::sort(order, {}, [&](int64_t d) { return std::pair(-std::abs(strides[d]), d); });
  return order;
}

Geometry Geometry::permuted(const Axes& order) const {
  Geometry result{{}, {}, offset};
  result.sizes.reserve(order.size());
  result.strides.reserve(order.size());
  for (const int64_t axis : order) {
    result.sizes.push_back(sizes[axis]);
    result.strides.push_back(strides[axis]);
  }
  return result;
}

Geometry Geometry::sliced(int64_t axis, int64_t start, int64_t length, int64_t step) const {
  Geometry result = *this;
  result.offset += start * strides[axis];
  result.sizes[axis] = length;
  result.strides[axis] *= step;
  return result;
}

Geometry Geometry::selected(int64_t axis, int64_t index) const {
  Geometry result = *this;
  result.offset += index * strides[axis];
  result.sizes.erase(result.sizes.begin() + axis);
  result.strides.erase(result.strides.begin() + axis);
  return result;
}

Geometry Geometry::axes(int64_t begin, int64_t end) const {
  return {{sizes.begin() + begin, sizes.begin() + end},
          {strides.begin() + begin, strides.begin() + end}};
}

Geometry Geometry::expanded(const Shape& shape) const {
  Geometry result{shape, Strides(shape.size()), offset};
  const int64_t added = std::ssize(shape) - rank();
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] == shape[added + axis]) result.strides[added + axis] = strides[axis];
  }
  return result;
}

Geometry Geometry::coalesced() const {
  Geometry result{{}, {}, offset};
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (sizes[axis] == 1) continue;
    if (result.rank() > 0 && result.strides.back() == strides[axis] * sizes[axis]) {
      result.sizes.back() *= sizes[axis];
      result.strides.back() = strides[axis];
    } else {
      result.sizes.push_back(sizes[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

bool may_overlap(const Geometry& a, const Geometry& b) {
  if (a.numel() == 0 || b.numel() == 0) return false;
  if (a.last() < b.first() || b.last() < a.first()) return false;

  // Columns of one matrix interleave without meeting: compare the windows modulo each stride.
  const auto modulo = [](Geometry window, int64_t period) {
    for (int64_t& stride : window.strides) stride %= period;
    window.offset %= period;
    return window;
  };
  for (const Geometry* window : {&a, &b}) {
    for (const int64_t period : window->strides) {
      if (period <= 1) continue;
      const Geometry x = modulo(a, period);
      const Geometry y = modulo(b, period);
      const bool wraps =
          std::min(x.first(), y.first()) < 0 || std::max(x.last(), y.last()) >= period;
      if (!wraps && (x.last() < y.first() || y.last() < x.first())) return false;
    }
  }
  return true;
}

std::optional<Geometry> compose(const Geometry& outer, const Geometry& inner) {
  auto outcome = try_compose(outer, inner);
  if (auto* composed = std::get_if<Geometry>(&outcome)) return std::move(*composed);
  return std::nullopt;
}

std::optional<Split> split_to_compose(const Geometry& outer, const Geometry& inner) {
  const auto outcome = try_compose(outer, inner);
  const auto* split = std::get_if<std::optional<Split>>(&outcome);
  return split != nullptr ? *split : std::nullopt;
}

Geometry split_axis(Geometry geometry, Split split) {
  const auto [axis, factor] = split;
  const int64_t stride = geometry.strides[axis];
  geometry.sizes[axis] /= factor;
  geometry.strides[axis] *= factor;
  geometry.sizes.insert(geometry.sizes.begin() + axis + 1, factor);
  geometry.strides.insert(geometry.strides.begin() + axis + 1, stride);
  return geometry;
}

}  // namespace braid::ir
