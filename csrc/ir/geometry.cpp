#include "ir/geometry.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <variant>

#include "support/error.h"

namespace braid::ir {
namespace {

std::optional<Split> split_at(const Geometry& positions, const Size& boundary) {
  for (int64_t axis = 0; axis < positions.rank(); ++axis) {
    const std::optional<Size> factor = exact_quotient(boundary, abs(positions.strides[axis]));
    if (!factor || same(*factor, 1)) continue;
    const std::optional<Size> outer = exact_quotient(positions.sizes[axis], *factor);
    if (outer && !same(*outer, 1) && outer->mean() > 0) return Split{axis, *factor};
  }
  return std::nullopt;
}

/// Leaves the quotients of the window's positions by `size` in it, and returns their remainders.
Geometry take_remainders(Geometry& window, const Size& size) {
  Geometry remainders = window;
  const auto divide = [&](Size& position, Size& remainder) {
    const Division division = divide_terms(position, size);
    position = division.quotient;
    remainder = division.remainder;
  };
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    if (!same(window.sizes[axis], 1)) divide(window.strides[axis], remainders.strides[axis]);
  }
  divide(window.offset, remainders.offset);
  return remainders;
}

bool stays_below(const Geometry& window, const Size& end) {
  return can_assume(window.last() < end) && can_assume(window.first() >= 0);
}

bool are_apart(const Geometry& a, const Geometry& b) {
  return can_assume(a.last() < b.first()) || can_assume(b.last() < a.first());
}

/// Long division of `outer`'s positions by the sizes of `inner`, innermost first. The result is
/// affine exactly when no remainder carries into the next axis.
std::variant<Geometry, std::optional<Split>> try_compose(Geometry outer, const Geometry& inner) {
  const Geometry axes = inner.coalesced();
  Geometry result{outer.sizes, Strides(outer.rank()), axes.offset};
  for (int64_t d = axes.rank() - 1; d >= 0; --d) {
    Geometry rest = outer;
    const Geometry coordinate = d > 0 ? take_remainders(rest, axes.sizes[d]) : outer;
    if (d > 0 && !stays_below(coordinate, axes.sizes[d])) return split_at(outer, axes.sizes[d]);
    for (int64_t axis = 0; axis < result.rank(); ++axis) {
      if (!same(result.sizes[axis], 1))
        result.strides[axis] += coordinate.strides[axis] * axes.strides[d];
    }
    result.offset += coordinate.offset * axes.strides[d];
    outer = std::move(rest);
  }
  return result;
}

}  // namespace

bool Geometry::is_contiguous() const {
  Size expected = 1;
  for (int64_t axis = rank() - 1; axis >= 0; --axis) {
    if (!same(sizes[axis], 1) && !same(strides[axis], expected)) return is_empty(sizes);
    expected *= sizes[axis];
  }
  return true;
}

bool Geometry::is_dense() const { return permuted(memory_order()).is_contiguous(); }

bool Geometry::may_self_overlap() const {
  if (is_empty(sizes)) return false;
  const Axes order = memory_order();
  Size reach = 0;
  for (const int64_t axis : order | std::views::reverse) {
    if (same(sizes[axis], 1)) continue;
    if (!can_assume(reach < abs(strides[axis]))) return true;
    reach += abs(strides[axis]) * (sizes[axis] - 1);
  }
  return false;
}

Size Geometry::first() const {
  Size position = offset;
  for (int64_t d = 0; d < rank(); ++d)
    position += (strides[d] - max(strides[d], 0)) * (sizes[d] - 1);
  return position;
}

Size Geometry::last() const {
  Size position = offset;
  for (int64_t d = 0; d < rank(); ++d) position += max(strides[d], 0) * (sizes[d] - 1);
  return position;
}

Axes Geometry::memory_order() const {
  Axes order = all_axes(rank());
  std::ranges::sort(order, {},
                    [&](int64_t d) { return std::pair(-std::abs(strides[d].mean()), d); });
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

Geometry Geometry::sliced(int64_t axis, const Size& start, const Size& length,
                          const Size& step) const {
  Geometry result = *this;
  result.offset += start * strides[axis];
  result.sizes[axis] = length;
  result.strides[axis] *= step;
  return result;
}

Geometry Geometry::selected(int64_t axis, const Size& index) const {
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
    const Size& wanted = shape[added + axis];
    if (same(sizes[axis], wanted) || (!same(sizes[axis], 1) && guard(sizes[axis] == wanted)))
      result.strides[added + axis] = strides[axis];
  }
  return result;
}

Geometry Geometry::coalesced() const {
  Geometry result{{}, {}, offset};
  for (int64_t axis = 0; axis < rank(); ++axis) {
    if (same(sizes[axis], 1)) continue;
    if (result.rank() > 0 && same(result.strides.back(), strides[axis] * sizes[axis])) {
      result.sizes.back() *= sizes[axis];
      result.strides.back() = strides[axis];
    } else {
      result.sizes.push_back(sizes[axis]);
      result.strides.push_back(strides[axis]);
    }
  }
  return result;
}

bool same(const Geometry& a, const Geometry& b) {
  return same(a.offset, b.offset) && same(a.sizes, b.sizes) && same(a.strides, b.strides);
}

bool may_overlap(const Geometry& a, const Geometry& b) {
  if (is_empty(a.sizes) || is_empty(b.sizes) || are_apart(a, b)) return false;

  // Columns of one matrix interleave without meeting: compare the windows modulo each stride.
  const auto modulo = [](Geometry window, const Size& period) {
    return take_remainders(window, period);
  };
  for (const Geometry* window : {&a, &b}) {
    for (const Size& period : window->strides) {
      if (period.typical() <= 1) continue;
      const Geometry x = modulo(a, period);
      const Geometry y = modulo(b, period);
      if (are_apart(x, y) && stays_below(x, period) && stays_below(y, period)) return false;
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

Geometry split_axis(Geometry geometry, const Split& split) {
  const auto& [axis, factor] = split;
  const std::optional<Size> outer = exact_quotient(geometry.sizes[axis], factor);
  invariant(outer.has_value(), "a split divides its axis");
  const Size stride = geometry.strides[axis];
  geometry.sizes[axis] = *outer;
  geometry.strides[axis] *= factor;
  geometry.sizes.insert(geometry.sizes.begin() + axis + 1, factor);
  geometry.strides.insert(geometry.strides.begin() + axis + 1, stride);
  return geometry;
}

}  // namespace braid::ir
