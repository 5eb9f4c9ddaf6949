#include "ops/spatial.h"

#include <algorithm>

#include <fmt/ranges.h>

namespace braid::ops {

std::vector<int64_t> per_axis(const Call& call, std::string_view name, int64_t axes,
                              int64_t least) {
  std::vector<int64_t> numbers = call[name].integers();
  if (numbers.size() == 1) numbers = std::vector(axes, numbers.front());
  require(std::ssize(numbers) == axes &&
              std::ranges::all_of(numbers, [&](int64_t n) { return n >= least && n <= INT32_MAX; }),
          "{} {} does not suit {} spatial axes", name, numbers, axes);
  return numbers;
}

Value before_axes(Value x, int64_t axes_after) {
  Shape shape = x->shape;
  shape.insert(shape.end(), axes_after, 1);
  return ir::reshape(x, shape);
}

Value gather_trailing(Value x, const std::vector<Value>& indices, const Shape& trailing) {
  const int64_t leading = x->rank() - std::ssize(indices);
  const Axes axes = ir::all_axes(x->rank());
  ir::Indexing indexing{{axes.begin() + leading, axes.end()}, ir::all_axes(leading)};
  indexing.walks.insert(indexing.walks.end(), trailing.size(), -1);
  Shape shape(x->shape.begin(), x->shape.begin() + leading);
  shape.insert(shape.end(), trailing.begin(), trailing.end());
  return ir::gather(x, indices, indexing, checked_shape(shape));
}

}  // namespace braid::ops
