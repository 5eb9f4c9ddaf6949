#include "schedule/products/depthwise_convolution.h"

#include <algorithm>

#include "ir/formula.h"

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Shape;
using ir::Size;
using ir::Value;
using Form = ir::ProductLayout::Form;

// The lines under a 5x5 window stay in L1 with all their channels. Under a larger one they do not,
// and pixels that are a power of two apart evict each other.
constexpr int64_t kMostTapsOnWholePixels = 25;

/// x[n, channels, spatial...] as [n, panels, spatial..., width].
Value in_panels(Value x, int64_t width) {
  const Value panels = panels_of(as_channels_last(x), width);
  ir::Axes order = ir::all_axes(panels->rank());
  std::rotate(order.begin() + 1, order.end() - 3, order.end() - 2);
  return ir::permute(panels, order);
}

/// A product in which each panel is a group of its own, so that its part of `a` is contiguous.
Value multiply_by_panel(const ProductBuilder& builder, Convolving c,
                        const ir::ProductLayout& layout, Value a, Value b) {
  const Size out = c.result[1];
  c.result[1] = round_up(out, layout.width);
  const Value bias = c.bias ? ir::pad(c.bias, 0, 0, c.result[1] - out, 0.0) : Value();
  return ir::slice(channels_last_product(builder, c, layout, {a, b, bias}), 1, 0, out);
}

Value slide_over_panels(const ProductBuilder& builder, const Convolving& c,
                        const ir::ProductLayout& layout) {
  const Value image =
      ir::copy(padded(in_panels(repeat_channels(c.x, c.result[1]), layout.width), 2, c));
  const Geometry whole = Geometry::contiguous(image->shape);
  const auto [positions, taps] = positions_and_taps(image, 2, c);
  const Value a = ir::view(image, chained({whole.axes(0, 1), positions, whole.axes(1, 2), taps,
                                           one_axis(layout.width, 1)}));
  const Value b = ir::transpose(ir::copy(filter_panels(c.w, 1, layout.width)), 0, 1);
  return multiply_by_panel(builder, c, layout, a, b);
}

/// Whether every window holds the whole image, so that most of its taps meet only padding.
bool covers_image(const Convolving& c) {
  for (int64_t d = 0; d < std::ssize(c.window.stride); ++d) {
    const int64_t before = c.window.padding[d];
    if (c.window.dilation[d] != 1 || !guard((c.result[2 + d] - 1) * c.window.stride[d] <= before) ||
        !guard(before + c.x->shape[2 + d] <= c.w->shape[2 + d]))
      return false;
  }
  return true;
}

/// The image slides over the filter, backwards, and so needs no padding.
Value slide_over_filter(const ProductBuilder& builder, const Convolving& c,
                        ir::ProductLayout layout) {
  const Value filters =
      ir::copy(in_panels(ir::transpose(ir::cast(c.w, c.x->dtype), 0, 1), layout.width));
  const Geometry whole = Geometry::contiguous(filters->shape);
  Geometry positions = whole.axes(2, c.w->rank());
  const Geometry pixels{spatial_sizes(c.x->shape), positions.strides};
  positions.sizes = spatial_sizes(c.result);
  for (int64_t d = 0; d < positions.rank(); ++d) {
    positions.offset += c.window.padding[d] * positions.strides[d];
    positions.strides[d] *= -c.window.stride[d];
  }
  const Value a = ir::view(filters, chained({one_axis(c.result[0], 0), positions, whole.axes(1, 2),
                                             pixels, one_axis(layout.width, 1)}));
  const Value image = ir::copy(in_panels(repeat_channels(c.x, c.result[1]), layout.width));
  const Value b =
      ir::reshape(image, joined(first_axes(image, 2), {1, pixels.numel(), layout.width}));
  layout.batch_rank = 1;
  layout.row_rank = positions.rank();
  return multiply_by_panel(builder, c, layout, a, b);
}

}  // namespace

bool is_depthwise(const Convolving& c, int64_t lanes) {
  const int64_t members = c.w->shape[1].fixed();
  const bool fits = same(c.result[1], c.x->shape[1]) && lanes % members == 0;
  return c.window.groups > 1 && (members == 1 || fits);
}

Value convolve_depthwise(const ProductBuilder& builder, const Convolving& c) {
  const Size& out = c.result[1];
  const int64_t members = c.w->shape[1].fixed();
  ir::ProductLayout layout = layout_of(c, Form::Depthwise, builder.choose_factors(c.x, {c.w}, 1),
                                       members > 1 ? builder.lanes() : builder.panel_width(out));
  layout.members = members;
  if (members == 1 && !ir::is_byte(c.x->dtype) &&
      (c.w->numel() / out).fixed() > kMostTapsOnWholePixels) {
    return covers_image(c) ? slide_over_filter(builder, c, layout)
                           : slide_over_panels(builder, c, layout);
  }

  const Value image =
      for_depthwise_panels(padded(as_channels_last(repeat_channels(c.x, out)), 1, c), layout.width);
  const Value panels = ir::copy(filter_panels(c.w, 1, layout.width));
  const Value b = ir::reshape(
      panels, {1, panels->shape[1], panels->shape[2] / members, members * layout.width});
  return channels_last_product(builder, c, layout, {patches(image, c, 1), b, c.bias});
}

}  // namespace braid::schedule
