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
  const auto& [x, w, bias, window, result, given_fill] = c;
  const Value fill = given_fill ? ir::cast(given_fill, image->dtype) : ir::literal_like(image, 0.0);
  for (auto d = std::ssize(window.stride) - 1; d >= 0; --d) {
    const Size span = (round_up(result[2 + d], tile) - 1) * window.stride[d] +
                      (w->shape[2 + d] - 1) * window.dilation[d] + 1;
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

}  // namespace braid::schedule
