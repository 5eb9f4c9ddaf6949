#include "schedule/products/convolving.h"

#include <algorithm>

#include "ir/build.h"

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Shape;
using ir::Size;
using ir::Value;

/// At least `excess`, and not negative. With a stride, the excess goes up and down with the size's
/// remainder, and a few spare zeros save a guard on that.
Size zeros_for(const Size& excess, int64_t step) {
  const auto [least, most] = excess.range();
  return least < 0 && most - least <= step ? std::max<int64_t>(most, 0) : ir::max(excess, 0);
}

}  // namespace

Value padded(Value image, int64_t first, const Convolving& c, int64_t tile) {
  const ir::Window& window = c.window;
  const Value fill = c.fill ? ir::cast(c.fill, image->dtype) : ir::literal_like(image, 0.0);
  for (auto d = std::ssize(window.stride) - 1; d >= 0; --d) {
    const Size span = (round_up(c.result[2 + d], tile) - 1) * window.stride[d] +
                      (c.w->shape[2 + d] - 1) * window.dilation[d] + 1;
    const int64_t before = window.padding[d];
    const int64_t step = std::max(tile * window.stride[d], window.dilation[d]);
    const Size after = zeros_for(span - before - image->shape[first + d], step);
    image = ir::pad(image, first + d, std::max<int64_t>(before, 0), after, fill);
  }
  return image;
}

std::pair<Geometry, Geometry> positions_and_taps(Value image, int64_t first, const Convolving& c) {
  const ir::Strides strides = ir::contiguous_strides(image->shape);
  Geometry positions{spatial_sizes(c.result), ir::as_sizes(c.window.stride)};
  Geometry taps{spatial_sizes(c.w->shape), ir::as_sizes(c.window.dilation)};
  for (int64_t d = 0; d < taps.rank(); ++d) {
    positions.offset += std::max<int64_t>(-c.window.padding[d], 0) * strides[first + d];
    positions.strides[d] *= strides[first + d];
    taps.strides[d] *= strides[first + d];
  }
  return {positions, taps};
}

Geometry chained(std::initializer_list<Geometry> windows) {
  Geometry all;
  for (const Geometry& window : windows)
    all = {joined(all.sizes, window.sizes), joined(all.strides, window.strides),
           all.offset + window.offset};
  return all;
}

ir::Axes channels_last(int64_t rank) {
  ir::Axes order = ir::all_axes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Value as_channels_last(Value x) { return ir::permute(x, channels_last(x->rank())); }

Value along_channels(Value vector, const Convolving& c) {
  return ir::reshape(vector, joined({c.result[1]}, Shape(c.result.size() - 2, 1)));
}

Value repeat_channels(Value x, const Size& count) {
  Shape shape = x->shape;
  shape.insert(shape.begin() + 2, count / x->shape[1]);
  const Value repeated = ir::expand(ir::unsqueeze(x, 2), shape);
  shape = x->shape;
  shape[1] = count;
  return ir::reshape(repeated, shape);
}

Value for_depthwise_panels(Value image, int64_t width) {
  // A ragged last panel reads past the channels, which is harmless in Braid's own memory only.
  return same(image->shape.back() % width, 0) ? ir::copy(image) : ir::owned_copy(image);
}

Value patches(Value image, const Convolving& c, int64_t groups) {
  const auto [positions, taps] = positions_and_taps(image, 1, c);
  const Size channels = image->shape.back() / groups;
  return ir::view(
      image, chained({one_axis(image->shape[0], ir::contiguous_strides(image->shape)[0]), positions,
                      one_axis(groups, channels), taps, one_axis(channels, 1)}));
}

Value filter_panels(Value w, int64_t groups, int64_t width) {
  const Size& out = w->shape[0];
  if (same(out % (groups * width), 0)) {
    // With the axes kept apart until the end, filters that lie in panels already are seen to.
    const Shape one_filter(w->shape.begin() + 1, w->shape.end());
    ir::Axes order = ir::all_axes(w->rank() + 1);
    std::rotate(order.begin() + 1, order.begin() + 3, order.end());
    std::swap(order.end()[-1], order.end()[-2]);
    const Value panels =
        ir::permute(ir::reshape(w, joined({out / width, width}, one_filter)), order);
    return ir::reshape(panels, {groups, out / (groups * width), w->numel() / out, width});
  }
  const Value filters = ir::reshape(ir::permute(w, channels_last(w->rank())),
                                    {groups, out / groups, w->numel() / out});
  return panels_of(ir::transpose(filters, 1, 2), width);
}

Value channels_last_product(const ProductBuilder& builder, const Convolving& c,
                            const ir::ProductLayout& layout, const ProductOperands& operands) {
  const ir::Axes order = channels_last(c.x->rank());
  const Shape shape = Geometry::contiguous(c.result).permuted(order).sizes;
  return ir::permute(builder.product(layout, shape, operands), ir::inverse_permutation(order));
}

ir::ProductLayout layout_of(const Convolving& c, ir::ProductLayout::Form form,
                            const Factors& factors, int64_t width) {
  return {.form = form,
          .multiply_add = factors.way,
          .batch_rank = 0,
          .row_rank = c.x->rank() - 1,
          .width = width};
}

}  // namespace braid::schedule
