#include "schedule/products/lay_out_convolution.h"

#include <algorithm>

#include "ir/formula.h"
#include "ir/quantization.h"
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

/// A channels-last image as [n, positions..., groups, taps..., channels of a group].
Value patches(Value image, const Convolving& c, int64_t groups) {
  const auto [positions, taps] = positions_and_taps(image, 1, c);
  const Size channels = image->shape.back() / groups;
  return ir::view(
      image, chained({one_axis(image->shape[0], ir::contiguous_strides(image->shape)[0]), positions,
                      one_axis(groups, channels), taps, one_axis(channels, 1)}));
}

/// The filters as [groups, panels, depth, width], with the depth in the order of the patches.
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

/// The product, whose result is channels-last, with its axes in the convolution's order.
Value multiply(const ProductBuilder& builder, const Convolving& c, const ir::ProductLayout& layout,
               const ProductOperands& operands) {
  const ir::Axes order = channels_last(c.x->rank());
  const Shape shape = Geometry::contiguous(c.result).permuted(order).sizes;
  return ir::permute(builder.product(layout, shape, operands), ir::inverse_permutation(order));
}

ir::ProductLayout layout_of(const Convolving& c, Form form, const Factors& factors, int64_t width) {
  return {.form = form,
          .multiply_add = factors.way,
          .batch_rank = 0,
          .row_rank = c.x->rank() - 1,
          .width = width};
}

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

Value convolve_depthwise(const ProductBuilder& builder, const Convolving& c) {
  const Size& out = c.result[1];
  const int64_t members = c.w->shape[1].fixed();
  ir::ProductLayout layout = layout_of(c, Form::Depthwise, builder.choose_factors(c.x, {c.w}, 1),
                                       members > 1 ? builder.lanes() : builder.panel_width(out));
  layout.members = members;

  const Value image =
      for_depthwise_panels(padded(as_channels_last(repeat_channels(c.x, out)), 1, c), layout.width);
  const Value panels = ir::copy(filter_panels(c.w, 1, layout.width));
  const Value b = ir::reshape(
      panels, {1, panels->shape[1], panels->shape[2] / members, members * layout.width});
  return multiply(builder, c, layout, {patches(image, c, 1), b, c.bias});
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
  return multiply(builder, c, layout,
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
  return multiply(builder, c, layout,
                  {patches(ir::copy(padded(as_channels_last(factors.a), 1, c)), c, groups),
                   packed(filter_panels(factors.b, groups, layout.width), *factors.way), c.bias});
}

/// A 1x1 convolution of a channels-first image is the filters' product with it, as it lies.
Value convolve_pointwise(const ProductBuilder& builder, const Convolving& c) {
  const Size& batch = c.result[0];
  const Size& in = c.x->shape[1];
  const Size& out = c.result[1];
  const Value w = ir::expand(ir::reshape(ir::cast(c.w, c.x->dtype), {out, in}), {batch, out, in});
  const Value x = ir::reshape(c.x, {batch, in, ir::numel(std::span(c.result).subspan(2))});
  const Value product = lay_out_matmul(builder, w, x);
  return builder.as_the_op(
      [&] { return ir::reshape(c.bias ? product + ir::unsqueeze(c.bias, 1) : product, c.result); });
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
  const auto is_one = [](int64_t stride) { return stride == 1; };
  const auto is_zero = [](int64_t padding) { return padding == 0; };
  return c.window.groups == 1 && same(c.w->numel(), c.w->shape[0] * c.w->shape[1]) &&
         std::ranges::all_of(c.window.stride, is_one) &&
         std::ranges::all_of(c.window.padding, is_zero) &&
         same(Shape(c.x->shape.begin() + 2, c.x->shape.end()),
              Shape(c.result.begin() + 2, c.result.end()));
}

/// Whether lanes along the rows beat lanes along the channels, which would be mostly idle, or would
/// need the image transposed for little work.
bool prefers_rows(const Convolving& c, int64_t lanes) {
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

bool is_depthwise(const Convolving& c, int64_t lanes) {
  const int64_t members = c.w->shape[1].fixed();
  const bool fits = same(c.result[1], c.x->shape[1]) && lanes % members == 0;
  return c.window.groups > 1 && (members == 1 || fits);
}

Value lay_out_convolution(const ProductBuilder& builder, const Convolving& c,
                          const std::function<bool()>& is_averaged) {
  if (is_long(c)) return lay_out_long_convolution(builder, c);
  const int64_t lanes = builder.lanes();
  if (is_thin(c, lanes) || prefers_rows(c, lanes)) return convolve_thin(builder, c);
  const bool has_many_pixels = ir::numel(std::span(c.result).subspan(2)).typical() >= 8 * lanes;
  if (!ir::is_byte(c.x->dtype) && is_pointwise(c) && has_many_pixels && lies_channels_first(c.x))
    return convolve_pointwise(builder, c);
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
