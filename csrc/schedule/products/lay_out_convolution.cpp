#include "schedule/products/lay_out_convolution.h"

#include <algorithm>
#include <utility>

#include "ir/formula.h"
#include "ir/quantization.h"
#include "schedule/products/depthwise_convolution.h"
#include "schedule/products/lay_out_matmul.h"
#include "schedule/products/long_convolution.h"
#include "schedule/products/operands.h"
#include "schedule/products/winograd.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Shape;
using ir::Size;
using ir::Value;
using Form = ir::ProductLayout::Form;

// A 3x3 filter on three channels has 81 weights, and an 11x11 one on a single channel 121. Beyond
// such image filters, the reduction is long enough to repay a product's idle lanes.
constexpr int64_t kMaxThinWeights = 128;
// A depthwise filter of up to 5x5 takes less time than transposing its image there and back.
constexpr int64_t kMostLightTaps = 25;

/// The products of pixels and weights. A short last axis is summed here, in a chain of
/// multiply-adds, which leaves the reduction fewer terms to add in double precision.
Value products_by_line(Value pixels, Value weights) {
  constexpr int64_t kLongestLine = 11;
  const int64_t taps = weights->shape.back().fixed();
  if (taps > kLongestLine) return pixels * weights;
  const auto at = [](Value x, int64_t tap) { return ir::slice(x, x->rank() - 1, tap, 1); };
  Value sum = at(pixels, 0) * at(weights, 0);
  for (int64_t tap = 1; tap < taps; ++tap) sum = fma(at(pixels, tap), at(weights, tap), sum);
  return sum;
}

/// With too few channels to fill a vector, as in an image filter, the lanes run along the rows: a
/// plain reduction over [n, groups, out, positions..., in, taps...].
Value convolve_thin(const ProductBuilder& builder, const Convolving& c) {
  const Value image = ir::copy(padded(c.x, 2, c));
  const ir::Strides strides = ir::contiguous_strides(image->shape);
  const auto [positions, taps] = positions_and_taps(image, 2, c);
  const Size& in = c.w->shape[1];
  const Shape channels{c.window.groups, c.result[1] / c.window.groups};
  const Geometry outputs =
      chained({one_axis(c.result[0], strides[0]), one_axis(channels[0], in * strides[1]),
               one_axis(channels[1], 0), positions});
  const Geometry filter = chained({one_axis(in, strides[1]), taps});
  const Shape per_channel = joined(channels, Shape(positions.rank(), 1));

  return builder.as_the_op([&] {
    const Value pixels = ir::view(image, chained({outputs, filter}));
    const Value weights = ir::reshape(ir::cast(c.w, c.x->dtype), joined(per_channel, filter.sizes));
    const Value terms = products_by_line(pixels, weights);
    ir::Axes folded = ir::all_axes(terms->rank());
    folded.erase(folded.begin(), folded.begin() + outputs.rank());
    const Value sum = ir::reshape(ir::reduce(ir::Op::Add, terms, folded), outputs.sizes);
    return ir::reshape(c.bias ? sum + ir::reshape(c.bias, per_channel) : sum, c.result);
  });
}

Value convolve_by_winograd(const ProductBuilder& builder, const Convolving& c, int64_t tile) {
  ir::ProductLayout layout = layout_of(c, Form::Outer, builder.choose_factors(c.x, {c.w}, 1),
                                       builder.panel_width(c.result[1]));
  layout.winograd_tile = tile;

  const Value by_tap = ir::copy(filter_panels(c.w, 1, layout.width));
  const Size& panels = by_tap->shape[1];
  const Value transform = winograd_filter_transform(*c.w->graph, tile);
  const Value by_panel =
      lay_out_matmul(builder, ir::expand(transform, joined({panels}, transform->shape)),
                     ir::reshape(by_tap, {panels, 9, c.w->shape[1] * layout.width}));
  return channels_last_product(
      builder, c, layout,
      {.a = patches(ir::copy(padded(as_channels_last(c.x), 1, c, tile)), c, 1),
       .b = by_tap,
       .bias = c.bias,
       .winograd_b = ir::copy(ir::transpose(by_panel, 0, 1))});
}

/// Fills each group of channels up to a multiple of `unit`, with zeros.
Value with_whole_lanes(Value x, int64_t groups, int64_t unit) {
  const int64_t channels = x->shape[1].fixed() / groups;
  if (channels % unit == 0) return x;
  const Shape spatial(x->shape.begin() + 2, x->shape.end());
  const Value split = ir::reshape(x, joined({x->shape[0], groups, channels}, spatial));
  return ir::reshape(ir::pad(split, 2, 0, round_up(channels, unit) - channels, 0.0),
                     joined({x->shape[0], groups * round_up(channels, unit)}, spatial));
}

Value convolve_directly(const ProductBuilder& builder, Convolving c) {
  const int64_t groups = c.window.groups;
  if (ir::is_byte(c.x->dtype)) {
    c.x = with_whole_lanes(c.x, groups, ir::kBytesInALane);
    c.w = with_whole_lanes(c.w, 1, ir::kBytesInALane);
  }
  const Factors factors = builder.choose_factors(c.x, {c.w, before_widening(c.w)}, c.w->shape[1]);
  const ir::ProductLayout layout =
      layout_of(c, Form::Outer, factors, builder.panel_width(c.result[1] / groups));
  return channels_last_product(
      builder, c, layout,
      {patches(ir::copy(padded(as_channels_last(factors.a), 1, c)), c, groups),
       packed(filter_panels(factors.b, groups, layout.width), *factors.way), c.bias});
}

/// The pixels that a 1x1 convolution reads.
Value picked_pixels(const Convolving& c) {
  const Value image = padded(c.x, 2, c);
  return ir::view(image, chained({Geometry::contiguous(image->shape).axes(0, 2),
                                  positions_and_taps(image, 2, c).first}));
}

/// A 1x1 convolution of a channels-first image is the filters' product with it, as it lies, or with
/// the pixels that a stride picks.
Value convolve_by_columns(const ProductBuilder& builder, const Convolving& c) {
  const Size& batch = c.result[0];
  const Size& in = c.x->shape[1];
  const Size& out = c.result[1];
  const Value w = ir::expand(ir::reshape(ir::cast(c.w, c.x->dtype), {out, in}), {batch, out, in});
  const Value x = ir::reshape(picked_pixels(c), {batch, in, ir::numel(spatial_sizes(c.result))});
  const Value product = lay_out_matmul(builder, w, x);
  return builder.as_the_op(
      [&] { return ir::reshape(c.bias ? product + ir::unsqueeze(c.bias, 1) : product, c.result); });
}

/// A 1x1 convolution of a channels-last image, as a matrix product. That has a form for few
/// columns.
Value convolve_by_dots(const ProductBuilder& builder, const Convolving& c) {
  const Value x = as_channels_last(picked_pixels(c));
  const Value w = ir::transpose(ir::reshape(c.w, first_axes(c.w, 2)), 0, 1);
  const Value product = lay_out_matmul(
      builder, x, ir::expand(w, joined(first_axes(x, x->rank() - 2), w->shape)), c.bias);
  return ir::permute(product, ir::inverse_permutation(channels_last(x->rank())));
}

/// With few outputs, most lanes of a product would be idle. So the taps along the first `axes` are
/// further outputs, of a convolution that does not slide along those, and are then added up
/// shifted.
Value convolve_taps_apart(const ProductBuilder& builder, const Convolving& c, int64_t axes) {
  Convolving each_tap{c.x, {}, {}, c.window, c.result};
  Convolving shifting = c;
  Shape filter = c.w->shape;
  ir::Axes taps_first = ir::all_axes(c.w->rank());
  std::rotate(taps_first.begin(), taps_first.begin() + 2, taps_first.begin() + 2 + axes);
  for (int64_t d = 0; d < axes; ++d) {
    filter[0] *= std::exchange(filter[2 + d], 1);
    each_tap.window.padding[d] = 0;
    each_tap.result[2 + d] = c.x->shape[2 + d];
  }
  each_tap.w = ir::reshape(ir::permute(c.w, taps_first), filter);
  each_tap.result[1] = filter[0];
  shifting.window.stride.resize(axes);

  const Value terms = ir::copy(padded(lay_out_convolution(builder, each_tap, {}), 2, shifting));
  const ir::Strides strides = ir::contiguous_strides(terms->shape);
  Geometry shifted{c.result, strides};
  Geometry own_taps = positions_and_taps(terms, 2, c).second.axes(0, axes);
  const ir::Strides next_tap = ir::contiguous_strides(own_taps.sizes);
  for (int64_t d = 0; d < axes; ++d) {
    own_taps.strides[d] += next_tap[d] * c.result[1] * strides[1];
    shifted.offset += std::max<int64_t>(-c.window.padding[d], 0) * strides[2 + d];
  }
  return builder.as_the_op([&] {
    const Value all = ir::view(terms, chained({own_taps, shifted}));
    const Value sum = ir::reshape(ir::reduce(ir::Op::Add, all, ir::all_axes(axes)), c.result);
    return c.bias ? sum + along_channels(c.bias, c) : sum;
  });
}

/// The axes for `convolve_taps_apart`: as many as leave its terms no larger than the image, or than
/// a few panels.
int64_t axes_to_take_apart(const Convolving& c, int64_t lanes) {
  constexpr int64_t kFewPanels = 4;
  const int64_t in = c.w->shape[1].fixed();
  int64_t outputs = c.w->shape[0].fixed();
  if (c.window.groups > 1 || ir::is_byte(c.x->dtype) || outputs > lanes / 2 || in < lanes) return 0;
  int64_t axes = 0;
  for (int64_t d = 0; d < std::ssize(c.window.stride) && c.window.stride[d] == 1; ++d) {
    const int64_t taps = c.w->shape[2 + d].fixed();
    outputs *= taps;
    if (outputs > std::max(in, kFewPanels * lanes)) break;
    if (taps > 1) axes = d + 1;
  }
  return axes;
}

/// Whether the last axis is known to be the contiguous one, as an argument's usually is.
bool lies_channels_first(Value x) {
  while (x->is<ir::Elementwise, ir::View>()) {
    if (!same(window_of(x).strides.back(), 1)) return false;
    const auto is_whole = [](Value operand) {
      return operand->rank() > 0 && !is_broadcast_along(operand, operand->rank() - 1);
    };
    const auto source = std::ranges::find_if(x->operands, is_whole);
    if (source == x->operands.end()) return false;
    x = *source;
  }
  return x->is<ir::Input>();
}

bool is_pointwise(const Convolving& c) {
  return c.window.groups == 1 && !ir::is_byte(c.x->dtype) &&
         same(ir::numel(spatial_sizes(c.w->shape)), 1);
}

/// Whether lanes along the rows beat lanes along the channels, which would be mostly idle, or would
/// need the image transposed for little work.
bool prefers_rows(const Convolving& c, int64_t lanes) {
  // Half a vector of outputs beats taking interleaved channels apart and together again.
  const bool is_interleaved =
      c.window.groups == 1 && !same(c.x->shape[1], 1) && !lies_channels_first(c.x);
  if (is_thin(c, lanes)) return !is_interleaved || surely(c.result[1] < lanes / 2);
  if (ir::is_byte(c.x->dtype) || c.window.stride.back() != 1 ||
      c.result.back().typical() < 2 * lanes)
    return false;
  const int64_t terms = (c.w->numel() / c.w->shape[0]).fixed();
  const bool is_light = same(c.w->shape[1], 1) && c.window.groups > 1 && terms <= kMostLightTaps;
  return surely(c.result[1] <= lanes / 4) || (is_light && lies_channels_first(c.x));
}

bool suits_winograd(const Convolving& c, int64_t lanes) {
  const std::vector<int64_t> ones{1, 1};
  const Shape& filter = c.w->shape;
  return c.w->dtype == ir::DType::Float32 && c.window.groups == 1 && c.window.stride == ones &&
         c.window.dilation == ones && same(filter[2], 3) && same(filter[3], 3) &&
         same(filter[1] % lanes, 0);
}

}  // namespace

bool is_thin(const Convolving& c, int64_t lanes) {
  return surely(c.result[1] <= lanes / 2) && surely(c.x->shape[1] <= lanes / 2) &&
         surely(c.w->numel() <= kMaxThinWeights);
}

Value lay_out_convolution(const ProductBuilder& builder, const Convolving& c,
                          const std::function<bool()>& is_averaged) {
  if (is_long(c)) return lay_out_long_convolution(builder, c);
  const int64_t lanes = builder.lanes();
  if (const int64_t axes = axes_to_take_apart(c, lanes))
    return convolve_taps_apart(builder, c, axes);
  const bool sums_long_rows =
      surely(c.result[1] <= lanes / 2) && surely(c.w->shape[1] >= 2 * lanes);
  if (is_pointwise(c) && sums_long_rows && !lies_channels_first(c.x))
    return convolve_by_dots(builder, c);
  if (prefers_rows(c, lanes)) return convolve_thin(builder, c);
  const bool has_many_pixels = ir::numel(spatial_sizes(c.result)).typical() >= 8 * lanes;
  if (is_pointwise(c) && has_many_pixels && c.wanted != Channels::Last && lies_channels_first(c.x))
    return convolve_by_columns(builder, c);
  if (is_depthwise(c, lanes)) return convolve_depthwise(builder, c);
  if (is_averaged && builder.config().options.winograd && suits_winograd(c, lanes)) {
    const auto fastest_tile = [&](int64_t largest) {
      return choose_winograd_tile(c.result, c.w, largest, lanes);
    };
    int64_t tile = fastest_tile(kLargeWinogradTile);
    if (tile == kLargeWinogradTile && !is_averaged()) tile = fastest_tile(kSmallWinogradTile);
    if (tile != 0) return convolve_by_winograd(builder, c, tile);
  }
  return convolve_directly(builder, c);
}

}  // namespace braid::schedule
