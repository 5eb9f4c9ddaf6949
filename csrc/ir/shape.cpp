#include "ir/shape.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include <fmt/ranges.h>

#include "ir/sizes/symbols.h"
#include "support/error.h"

namespace braid::ir {

Size numel(std::span<const Size> shape) {
  Size count = 1;
  for (const Size& size : shape) count *= size;
  return count;
}

bool same(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](const Size& x, const Size& y) { return same(x, y); });
}

bool guard_equal(const Shape& a, const Shape& b, std::source_location where) {
  if (a.size() != b.size()) return false;
  // A difference that needs no guard settles it, and spares the guards of the other axes.
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (surely(a[axis] != b[axis])) return false;
  }
  return std::ranges::equal(a, b,
                            [&](const Size& x, const Size& y) { return guard(x == y, where); });
}

bool is_empty(const Shape& shape) {
  return std::ranges::any_of(shape, [](const Size& size) { return same(size, 0); });
}

bool guard_empty(const Shape& shape, std::source_location where) {
  return is_empty(shape) ||
         std::ranges::any_of(shape, [&](const Size& size) { return guard(size <= 0, where); });
}

bool is_constant(const Shape& shape) { return std::ranges::all_of(shape, &Size::is_constant); }

std::vector<int64_t> fixed(const Shape& shape, std::source_location where) {
  std::vector<int64_t> numbers;
  numbers.reserve(shape.size());
  for (const Size& size : shape) numbers.push_back(size.fixed(where));
  return numbers;
}

Shape as_sizes(std::span<const int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

Strides contiguous_strides(const Shape& shape) {
  return dense_strides(shape, all_axes(std::ssize(shape)));
}

Strides dense_strides(const Shape& shape, const Axes& order) {
  Strides strides(shape.size());
  Size stride = 1;
  for (const int64_t axis : order | std::views::reverse) {
    strides[axis] = stride;
    if (!same(shape[axis], 0)) stride *= shape[axis];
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

Size simpler_of(const Size& a, const Size& b) {
  const auto age = [](const Size& size) { return size.is_constant() ? -1 : size.expression()->id; };
  return age(b) < age(a) ? b : a;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return broadcast_shapes(b, a);
  Shape shape = a;
  for (size_t i = 0; i < b.size(); ++i) {
    Size& size = shape[a.size() - b.size() + i];
    if (same(b[i], size) || same(b[i], 1)) continue;
    if (!same(size, 1) && guard(size == b[i])) {
      size = simpler_of(size, b[i]);
    } else if (guard(size == 1)) {
      size = b[i];
    } else if (guard(b[i] != 1)) {
      unsupported("shapes {} and {} do not broadcast", a, b);
    }
  }
  return shape;
}

}  // namespace braid::ir
