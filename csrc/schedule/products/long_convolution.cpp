#include "schedule/products/long_convolution.h"

#include "ir/formula.h"

// The names here are those of the convolution whose filter gradient this is. So x[in, groups *
// images, pixels...] meets w[out, images, positions...], and gives [in, out, taps...].

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Shape;
using ir::Size;
using ir::Value;
using Form = ir::ProductLayout::Form;

// A filter of up to 3x3 on a still smaller image is an ordinary layer.
constexpr int64_t kMostOrdinaryTaps = 9;

/// x as [images, groups * in, pixels...].
Value images_of(const Convolving& c) {
  const Size& in = c.x->shape[0];
  const Size& images = c.w->shape[1];
  const Shape pixels = spatial_sizes(c.x->shape);
  const Value apart = ir::reshape(c.x, joined({in, c.window.groups, images}, pixels));
  return ir::reshape(ir::transpose(apart, 0, 2), joined({images, c.window.groups * in}, pixels));
}

/// w as [images, positions, out].
Value rows_of(const Convolving& c) {
  const Shape flat{c.w->shape[0], c.w->shape[1], ir::numel(spatial_sizes(c.w->shape))};
  return ir::permute(ir::reshape(ir::cast(c.w, c.x->dtype), flat), {1, 2, 0});
}

/// A padded channels-first image, and its windows.
struct Lines {
  Value image;
  Geometry taps;
  Geometry positions;
};

/// The positions of a line must be adjacent. With a stride, each tap of a line gets a copy of the
/// columns that it meets.
Lines lines_of(const Convolving& c) {
  Value image = padded(images_of(c), 2, c);
  auto [taps, positions] = positions_and_taps(image, 2, c);
  if (c.window.dilation.back() == 1) return {ir::copy(image), taps, positions};

  const int64_t last = taps.rank() - 1;
  const Geometry whole = Geometry::contiguous(image->shape);
  Geometry columns = chained({whole.axes(0, 2), taps.axes(last, last + 1), whole.axes(2, last + 2),
                              positions.axes(last, last + 1)});
  columns.offset = std::max<int64_t>(-c.window.padding[last], 0);
  image = ir::copy(ir::view(image, columns));
  Convolving rest = c;
  rest.window.padding[last] = 0;
  rest.window.dilation[last] = 1;
  std::tie(taps, positions) = positions_and_taps(image, 3, rest);
  taps.strides[last] = ir::contiguous_strides(image->shape)[2];
  return {image, taps, positions};
}

Value sum_of_images(const ProductBuilder& builder, Value each) {
  return builder.as_the_op(
      [&] { return ir::select_index(ir::reduce(ir::Op::Add, each, {0}), 0, 0); });
}

/// Gives [in, taps..., out].
Value correlate_lines(const ProductBuilder& builder, const Convolving& c) {
  const auto [image, taps, positions] = lines_of(c);
  const ir::Strides strides = ir::contiguous_strides(image->shape);
  const Size& in = c.result[0];
  const Size columns = c.result[1] / c.window.groups;
  const Geometry images = one_axis(image->shape[0], strides[0]);
  const Geometry rows = chained({one_axis(in, strides[1]), taps});
  const Geometry groups = one_axis(c.window.groups, in * strides[1]);
  // Each image gets sums of its own, unless they would be larger than it. Threads then share no
  // operand, and the chains of additions are as short as eager's.
  const bool is_apart = rows.numel().typical() <= positions.numel().typical();

  const Shape batch = is_apart ? images.sizes : Shape{};
  const Size depth = is_apart ? positions.numel() : images.numel() * positions.numel();
  const Value a = ir::view(image, is_apart ? chained({images, rows, groups, positions})
                                           : chained({rows, groups, images, positions}));
  const Value b = ir::reshape(rows_of(c), joined(batch, {depth, c.window.groups, columns}));
  const ir::ProductLayout layout{Form::Outer, builder.choose_factors(a, {b}, 1).way,
                                 std::ssize(batch), rows.rank(), builder.panel_width(columns)};
  const Value panels = panels_of(ir::transpose(b, b->rank() - 3, b->rank() - 2), layout.width);
  const Value sums = builder.product(layout, joined(joined(batch, rows.sizes), {c.result[1]}),
                                     {a, ir::copy(panels)});
  return is_apart ? sum_of_images(builder, sums) : sums;
}

/// With one channel in each group, the lanes run along the groups. Gives [taps..., out].
Value correlate_channels(const ProductBuilder& builder, const Convolving& c) {
  const Size& out = c.result[1];
  const Value b = rows_of(c);
  const ir::ProductLayout layout{Form::Depthwise, builder.choose_factors(c.x, {b}, 1).way, 1,
                                 c.x->rank() - 2, builder.panel_width(out)};
  const Value image = for_depthwise_panels(
      padded(as_channels_last(repeat_channels(images_of(c), out)), 1, c), layout.width);
  const auto [taps, positions] = positions_and_taps(image, 1, c);
  const Geometry images = Geometry::contiguous(image->shape).axes(0, 1);
  const Value a =
      ir::view(image, chained({images, taps, one_axis(1, 0), positions, one_axis(out, 1)}));
  const Value panels = ir::copy(panels_of(ir::unsqueeze(b, 1), layout.width));
  const Shape each = joined(joined(images.sizes, taps.sizes), {out});
  return sum_of_images(builder, builder.product(layout, each, {a, panels}));
}

}  // namespace

bool is_long(const Convolving& c) {
  if (!ir::is_constant(c.w->shape)) return true;
  const int64_t taps = ir::numel(spatial_sizes(c.w->shape)).fixed();
  return !c.w->is_constant && ir::is_float(c.x->dtype) && taps > kMostOrdinaryTaps &&
         taps > ir::numel(spatial_sizes(c.result)).typical();
}

Value lay_out_long_convolution(const ProductBuilder& builder, const Convolving& c) {
  const bool is_depthwise = c.window.groups > 1 && same(c.result[0], 1);
  Value sums =
      is_depthwise ? ir::unsqueeze(correlate_channels(builder, c), 0) : correlate_lines(builder, c);
  if (c.bias) sums = builder.as_the_op([&] { return sums + c.bias; });
  return ir::permute(sums, ir::inverse_permutation(channels_last(sums->rank())));
}

}  // namespace braid::schedule
