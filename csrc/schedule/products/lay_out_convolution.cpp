#include "schedule/products/lay_out_convolution.h"

#include <algorithm>

#include "ir/formula.h"
#include "schedule/products/lay_out_matmul.h"
#include "schedule/products/operands.h"
#include "schedule/products/winograd.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Shape;
using ir::Value;
using Form = ir::ProductLayout::Form;

constexpr int64_t kMaxThinWeights = 128;

ir::Axes channels_last(int64_t rank) {
  ir::Axes order = ir::all_axes(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

/// The image, whose spatial axes begin at `first`, with the zeros that the taps reach.
Value padded(Value image, int64_t first, const Convolving& c, int64_t tile = 0) {
  const auto& [x, w, bias, window, result] = c;
  for (auto d = std::ssize(window.stride) - 1; d >= 0; --d) {
    const int64_t outputs = round_up(result[2 + d], std::max<int64_t>(tile, 1));
    const int64_t span =
        (outputs - 1) * window.stride[d] + (w->shape[2 + d] - 1) * window.dilation[d] + 1;
    const int64_t before = window.padding[d];
    const int64_t after = std::max<int64_t>(span - before - image->shape[first + d], 0);
    image = before >= 0
                ? ir::pad(image, first + d, before, after, 0.0)
                : ir::slice(ir::pad(image, first + d, 0, after, 0.0), first + d, -before, span);
  }
  return ir::copy(image);
}

/// Where the outputs' windows start in a contiguous image, and where the taps lie in a window.
std::pair<Geometry, Geometry> positions_and_taps(Value image, int64_t first, const Convolving& c) {
  const ir::Strides strides = ir::contiguous_strides(image->shape);
  Geometry positions{{c.result.begin() + 2, c.result.end()}, c.window.stride};
  Geometry taps{{c.w->shape.begin() + 2, c.w->shape.end()}, c.window.dilation};
  for (int64_t d = 0; d < taps.rank(); ++d) {
    positions.strides[d] *= strides[first + d];
    taps.strides[d] *= strides[first + d];
  }
  return {positions, taps};
}

/// The axes of several windows, one after another.
Geometry chained(std::initializer_list<Geometry> windows) {
  Geometry all;
  for (const Geometry& window : windows)
    all = {joined(all.sizes, window.sizes), joined(all.strides, window.strides)};
  return all;
}

/// With too few channels to fill a vector, as in an image filter, the lanes run along the rows: a
/// plain reduction over [n, groups, out, positions..., in, taps...].
Value convolve_thin(const ProductBuilder& builder, const Convolving& c) {
  const Value image = padded(c.x, 2, c);
  const ir::Strides strides = ir::contiguous_strides(image->shape);
  const auto [positions, taps] = positions_and_taps(image, 2, c);
  const int64_t in = c.w->shape[1];
  const Shape channels{c.window.groups, c.result[1] / c.window.groups};
  const Geometry outputs =
      chained({{{c.result[0]}, {strides[0]}}, {channels, {in * strides[1], 0}}, positions});
  const Geometry filter = chained({{{in}, {strides[1]}}, taps});
  const Shape per_channel = joined(channels, Shape(positions.rank(), 1));

  return builder.as_the_op([&] {
    const Value terms = ir::view(image, chained({outputs, filter})) *
                        ir::reshape(ir::cast(c.w, c.x->dtype), joined(per_channel, filter.sizes));
    ir::Axes folded = ir::all_axes(terms->rank());
    folded.erase(folded.begin(), folded.begin() + outputs.rank());
    const Value sum = ir::reshape(ir::reduce(ir::Op::Add, terms, folded), outputs.sizes);
    return ir::reshape(c.bias ? sum + ir::reshape(c.bias, per_channel) : sum, c.result);
  });
}

/// A channels-last image as [n, positions..., groups, taps..., channels of a group].
Value patches(Value image, const Convolving& c, int64_t groups) {
  const auto [positions, taps] = positions_and_taps(image, 1, c);
  const int64_t batch = image->shape[0];
  const int64_t channels = image->shape.back() / groups;
  return ir::view(image, chained({{{batch}, {image->numel() / batch}},
                                  positions,
                                  {{groups}, {channels}},
                                  taps,
                                  {{channels}, {1}}}));
}

/// Whether each lane of the result needs only the same vector of the input. A panel for each group
/// would leave most lanes empty.
bool is_depthwise(const Convolving& c, int64_t lanes) {
  const int64_t members = c.w->shape[1];
  const bool fits = c.result[1] == c.x->shape[1] && lanes % members == 0;
  return c.window.groups > 1 && (members == 1 || fits);
}

/// Each of x's channels, repeated so that there are `count`.
Value repeat_channels(Value x, int64_t count) {
  Shape shape = x->shape;
  shape.insert(shape.begin() + 2, count / x->shape[1]);
  const Value repeated = ir::expand(ir::unsqueeze(x, 2), shape);
  shape = x->shape;
  shape[1] = count;
  return ir::reshape(repeated, shape);
}

int64_t winograd_tile(const ProductBuilder& builder, const Convolving& c, int64_t largest) {
  const Shape ones{1, 1};
  const Shape& filter = c.w->shape;
  const bool applies = builder.config().options.winograd && c.w->is_constant &&
                       c.w->dtype == ir::DType::Float32 && c.window.groups == 1 &&
                       c.window.stride == ones && c.window.dilation == ones && filter[2] == 3 &&
                       filter[3] == 3 && filter[1] % builder.lanes() == 0;
  return applies ? choose_winograd_tile(c.result, filter[1], largest, builder.lanes()) : 0;
}

Value winograd_panels(const ProductBuilder& builder, Value w, const ir::ProductLayout& layout) {
  const Value matrix = winograd_filter_transform(*w->graph, layout.winograd_tile);
  const Value taps = ir::reshape(ir::permute(w, {2, 3, 1, 0}), {9, w->shape[1], w->shape[0]});
  const Value panels = ir::copy(panels_of(taps, layout.width));
  return ir::copy(lay_out_matmul(builder, matrix, ir::reshape(panels, {9, panels->numel() / 9})));
}

}  // namespace

Value lay_out_convolution(const ProductBuilder& builder, const Convolving& convolving,
                          int64_t largest_tile) {
  const auto& [x, w, bias, window, result] = convolving;
  const int64_t out = result[1];
  if (std::max(out, x->shape[1]) <= builder.lanes() / 2 && w->numel() <= kMaxThinWeights)
    return convolve_thin(builder, convolving);

  const bool depthwise = is_depthwise(convolving, builder.lanes());
  const int64_t members = depthwise ? w->shape[1] : 1;
  const int64_t groups = depthwise ? 1 : window.groups;
  const int64_t tile = winograd_tile(builder, convolving, largest_tile);
  const Factors factors = depthwise || tile != 0
                              ? builder.choose_factors(x, {w}, 1)
                              : builder.choose_factors(x, {w, before_widening(w)}, w->shape[1]);
  const ir::ProductLayout layout{depthwise ? Form::Depthwise : Form::Outer,
                                 factors.way,
                                 0,
                                 x->rank() - 1,
                                 members > 1 ? builder.lanes() : builder.panel_width(out / groups),
                                 tile,
                                 members};
  const ir::Axes order = channels_last(x->rank());

  const Value source = depthwise ? repeat_channels(x, out) : factors.a;
  Value image = padded(ir::permute(source, order), 1, convolving, layout.winograd_tile);
  // A ragged last panel reads past the channels, which is harmless in Braid's own memory only.
  if (depthwise && out % layout.width != 0) image = ir::owned_copy(image->operands[0]);

  const Value filters =
      ir::reshape(ir::permute(factors.b, order), {groups, out / groups, w->numel() / out});
  const Value panels = panels_of(ir::transpose(filters, 1, 2), layout.width);
  const Value b =
      ir::reshape(packed(panels, *factors.way),
                  {groups, panels->shape[1], panels->shape[2] / members, members * layout.width});
  const Value transformed =
      layout.winograd_tile != 0 ? winograd_panels(builder, w, layout) : Value();

  const Shape shape = Geometry::contiguous(result).permuted(order).sizes;
  const Value y =
      builder.product(layout, shape, {patches(image, convolving, groups), b, bias, transformed});
  return ir::permute(y, ir::inverse_permutation(order));
}

}  // namespace braid::schedule
