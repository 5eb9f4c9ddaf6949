#include "ops/spatial.h"

#include <algorithm>

#include <fmt/ranges.h>

namespace braid::ops {

Shape sizes_per_axis(const Call& call, std::string_view name, int64_t axes, int64_t least) {
  Shape sizes = call[name].sizes();
  if (sizes.size() == 1) sizes = Shape(axes, sizes.front());
  const auto is_valid = [&](const Size& n) { return guard(n >= least) && guard(n <= INT32_MAX); };
  require(std::ssize(sizes) == axes && std::ranges::all_of(sizes, is_valid),
          "{} {} does not suit {} spatial axes", name, sizes, axes);
  return sizes;
}

std::vector<int64_t> per_axis(const Call& call, std::string_view name, int64_t axes,
                              int64_t least) {
  return ir::fixed(sizes_per_axis(call, name, axes, least));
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

std::array<Value, 4> cubic_weights(Value t) {
  const auto near = [](Value d) { return fma(fma(d, 1.25, -2.25) * d, d, 1); };
  const auto far = [](Value d) { return fma(fma(fma(d, -0.75, 3.75), d, -6), d, 3); };
  return {far(t + 1), near(t), near(1 - t), far(1 - t + 1)};
}

}  // namespace braid::ops
