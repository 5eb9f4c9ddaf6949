#include "schedule/products/lay_out_quantized.h"

#include "ir/build.h"
#include "ir/formula.h"
#include "ir/quantization.h"
#include "schedule/products/activations.h"
#include "schedule/products/depthwise_convolution.h"
#include "schedule/products/lay_out_matmul.h"
#include "schedule/products/operands.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::DType;
using ir::kLongestExactSum;
using ir::Packing;
using ir::Quantized;
using ir::Shape;
using ir::Size;
using ir::Value;

// Widening a weight in registers slows a full strip by up to a third. With no more rows than this,
// the time is that of reading the weights, and narrow ones win.
constexpr int64_t kRowsBoundByMemory = 16;

Value real(Value x) { return ir::cast(x, DType::Float32); }
Value whole(Value x) { return ir::cast(x, DType::Int32); }

/// `x` with one element along `axes`, or null if it varies along one of them.
Value if_uniform(Value x, const ir::Axes& axes) {
  for (const int64_t axis : axes) {
    if (!is_broadcast_along(x, axis)) return {};
    x = ir::slice(x, axis, 0, 1);
  }
  return x;
}

ir::Axes axes_after_first(Value x) {
  ir::Axes axes = ir::all_axes(x->rank());
  axes.erase(axes.begin());
  return axes;
}

/// The same numbers, from bytes of the other signedness if need be. There is always a zero point.
Quantized as_bytes(Quantized x, DType type) {
  if (!x.zero_points) x.zero_points = ir::full(*x.values->graph, 0, DType::Int32, x.values->shape);
  if (x.values->dtype == type) return x;
  x.values = ir::cast(x.values, type) ^ 128;
  const int64_t shift = type == DType::UInt8 ? 128 : -128;
  const std::optional<ir::Scalar> known = ir::as_literal(real(x.zero_points));
  x.zero_points =
      known ? ir::full(*x.values->graph, std::get<double>(*known) + static_cast<double>(shift),
                       DType::Float32, x.values->shape)
            : real(x.zero_points) + shift;
  return x;
}

bool has_zero_points(const Quantized& x) {
  const std::optional<ir::Scalar> number = ir::as_literal(x.zero_points);
  return !number || std::visit([](auto n) { return n != 0; }, *number);
}

/// An activation that the program has quantised itself, with whole zero points.
std::optional<Quantized> given_bytes(Value x) {
  // A model in half precision rounds what it dequantises, by far less than a step.
  if (const Value narrow = before_widening(x); narrow && narrow->is(ir::Op::Cast))
    x = narrow->operands[0];
  const std::optional<Quantized> given = ir::as_quantized(x);
  if (!given || !ir::is_byte(given->values->dtype)) return std::nullopt;
  if (given->zero_points && ir::is_float(given->zero_points->dtype)) return std::nullopt;
  return as_bytes(*given, DType::UInt8);
}

/// `x` in bfloat16, if this CPU multiplies that faster; otherwise null.
Value rounded_if_faster(const ProductBuilder& builder, Value x, const Quantized& weights,
                        const Size& run) {
  if (!weights.kind().lowers_products) return {};
  const Value rounded = real(ir::cast(x, weights.values->dtype));
  return builder.choose_factors(rounded, {weights.values}, run).a != rounded ? rounded : Value();
}

Value plus(Value x, Value bias) { return bias ? x + bias : x; }
Value scaled(Value x, Value scales, Value bias) {
  if (scales->is_constant && scales->is<ir::Elementwise>()) scales = ir::copy(scales);
  return bias ? fma(x, scales, bias) : x * scales;
}

/// The product of any rows with one matrix of bytes or nibbles.
class QuantizedMatMul {
 public:
  QuantizedMatMul(const ProductBuilder& builder, Value a, Value b, Value bias)
      : builder_(builder),
        a_(a),
        bias_(bias),
        b_(*ir::as_quantized(b)),
        depth_(b->shape[0].fixed()),
        columns_(b->shape[1].fixed()) {
    const Value source = b_.source;
    const bool is_by_rows =
        source->rank() == 2 && b_.values == ir::transpose(ir::as_quantized(source)->values, 0, 1);
    if (is_by_rows && b_.kind().packing != Packing::None) stored_ = source->operands[0];
    has_small_pairs_ = is_by_rows && b_.kind().has_small_pairs;
    has_nibbles_ = stored_ && b_.kind().packing == Packing::Nibbles;
    b_ = as_bytes(b_, has_nibbles_ ? DType::UInt8 : DType::Int8);
    stretch_ = depth_;
    if (!has_stretches_of(depth_)) stretch_ = source_block();
  }

  Value lay_out() {
    if (!has_stretches_of(stretch_)) return {};
    if (Value result = multiply_integers()) return result;
    return ir::numel(rows()).typical() <= kRowsBoundByMemory ? multiply_floats() : Value();
  }

  /// In int32. They start from minus what the zero point will add to them.
  Value exact_sums(Value bytes, Value zero_point) {
    bytes = with_whole_lanes(bytes);
    ProductOperands operands = factors_for(bytes);
    const Value sums = ir::reshape(column_sums(operands.b, bytes->shape.back().fixed()),
                                   {operands.b->shape[1] * layout_.sliver});
    operands.bias = ir::slice(sums, 0, 0, columns_) * -whole(ir::reshape(zero_point, {}));
    return builder_.product(layout_, joined(rows(), {columns_}), operands);
  }

 private:
  Shape rows() const { return first_axes(a_, a_->rank() - 1); }

  /// The elements that share a scale along the source's last axis, as a linear layer has them.
  int64_t source_block() const {
    return b_.source->shape.back().fixed() / b_.source->operands[1]->shape.back().fixed();
  }

  /// One of b's factors as [stretches, columns], or null if it varies within a stretch.
  Value by_stretch(Value factor, int64_t stretch) const {
    const Value first = if_uniform(ir::reshape(factor, {depth_ / stretch, stretch, columns_}), {1});
    return first ? ir::select_index(first, 1, 0) : Value();
  }

  bool has_stretches_of(int64_t stretch) const {
    return depth_ % stretch == 0 && by_stretch(b_.scales, stretch) &&
           by_stretch(b_.zero_points, stretch);
  }

  Value multiply_integers() {
    const bool may_round = b_.kind().lowers_products;
    if (stretch_ > kLongestExactSum) return {};
    if (has_nibbles_) {
      if (!may_round || stretch_ % (2 * ir::kBytesInALane) != 0) return {};
      return multiply_stretches(quantize_by_magnitude(a_, stretch_), stretch_);
    }
    if (has_zero_points(b_) || (stretch_ != depth_ && stretch_ % ir::kBytesInALane != 0)) return {};
    if (const std::optional<Quantized> a = given_bytes(a_)) {
      if (Value result = multiply_given(*a)) return result;
    }
    if (!may_round) return {};
    const int64_t padded = round_up(depth_, ir::kBytesInALane);
    const int64_t stretch = stretch_ == depth_ ? choose_stretch(padded) : stretch_;
    return multiply_stretches(quantize_by_range(with_whole_lanes(a_), stretch), stretch);
  }

  Value with_whole_lanes(Value a) const {
    return ir::pad(a, a->rank() - 1, 0, round_up(depth_, ir::kBytesInALane) - depth_, 0.0);
  }

  Value multiply_given(const Quantized& a) {
    const int64_t last = a_->rank() - 1;
    Value scales = if_uniform(a.scales, ir::all_axes(a_->rank()));
    if (!scales) scales = if_uniform(a.scales, {last});
    const Value zero_points = if_uniform(a.zero_points, {last});
    if (!scales || !zero_points) return {};
    const Value values = with_whole_lanes(a.values);
    const Value common = if_uniform(zero_points, ir::all_axes(a_->rank()));
    if (!common || stretch_ != depth_) {
      const int64_t stretch = stretch_ == depth_ ? values->shape.back().fixed() : stretch_;
      const Shape shape = joined(rows(), {values->shape.back() / stretch});
      const Value terms = -(real(scales) * real(zero_points));
      return multiply_stretches({values, ir::expand(real(scales), shape), ir::expand(terms, shape)},
                                stretch);
    }
    const Value product = exact_sums(a.values, common);
    return builder_.as_the_op([&] {
      return scaled(real(product), real(scales) * real(by_stretch(b_.scales, depth_)), bias_);
    });
  }

  /// The weights are widened in registers.
  Value multiply_floats() {
    if (stored_) return {};
    const Value parts = in_stretches(a_, stretch_);
    const Value sums =
        ir::select_index(ir::reduce(ir::Op::Add, parts, {a_->rank()}), a_->rank(), 0);
    const Value ones = ir::full(*a_->graph, 1.0, DType::Float32, sums->shape);
    const Value zeros = ir::full(*a_->graph, 0.0, DType::Float32, sums->shape);
    return multiply_stretches({a_, ones, has_zero_points(b_) ? -sums : zeros}, stretch_);
  }

  /// Chooses the way to multiply, and lays out both factors for it.
  ProductOperands factors_for(Value a) {
    const Size& depth = a->shape.back();
    const Value values = stored_ ? stored_ : ir::pad(b_.values, 0, 0, depth - depth_, 0.0);
    const Factors factors =
        builder_.with_small_pairs(has_small_pairs_).choose_factors(a, {values}, depth);
    const int64_t width =
        stored_ ? std::max(builder_.fastest_width(), ir::kSliver) : builder_.panel_width(columns_);
    layout_ = {.form = ir::ProductLayout::Form::Outer,
               .multiply_add = factors.way,
               .batch_rank = 0,
               .row_rank = a->rank() - 1,
               .width = width,
               .sliver = stored_ ? ir::kSliver : width};
    const Value b =
        stored_ ? ir::reshape(stored_,
                              {stored_->shape[0], depth / factors.way->b_per_element, ir::kSliver})
                : packed(panels_of(values, width), *factors.way);
    return {.a = ir::unsqueeze(factors.a, a->rank() - 1), .b = ir::unsqueeze(b, 0)};
  }

  /// Of b as it is packed. Gives [slivers, stretches, sliver].
  Value column_sums(Value b, int64_t stretch) const {
    const int64_t lane = layout_.multiply_add->depth;
    const Shape shape{b->shape[1], b->shape[2] / stretch, layout_.sliver};
    const Value steps =
        ir::reshape(b, {shape[0] * shape[1], stretch / lane, layout_.sliver * lane});
    const Value lanes =
        ir::reshape(ir::reduce(ir::Op::Add, whole(steps), {1}), joined(shape, {lane}));
    return ir::reshape(ir::reduce(ir::Op::Add, lanes, {3}), shape);
  }

  Value in_slivers(Value factor) const {
    const int64_t padding = round_up(columns_, layout_.width) - columns_;
    return ir::copy(panels_of(ir::pad(factor, 1, 0, padding, 0.0), layout_.sliver));
  }

  /// With unsigned bytes in a, its terms meet the sums of b. Otherwise they meet b's zero points.
  Value multiply_stretches(const Stretched& a, int64_t stretch) {
    ProductOperands operands = factors_for(a.values);
    layout_.stretch = stretch;
    operands.a_scales = a.scales;
    operands.a_terms = a.terms;
    if (a.values->dtype == DType::UInt8) {
      const bool fits_a_word = stretch * 128 <= INT16_MAX;
      operands.b_terms = ir::copy(
          ir::cast(column_sums(operands.b, stretch), fits_a_word ? DType::Int16 : DType::Int32));
    } else {
      operands.b_terms = in_slivers(by_stretch(b_.zero_points, stretch));
    }
    const Shape shape = joined(rows(), {columns_});
    if (stretch_ != depth_) {
      operands.b_scales = in_slivers(by_stretch(b_.scales, stretch));
      operands.bias = bias_;
      return builder_.product(layout_, shape, operands);
    }
    const Value product = builder_.product(layout_, shape, operands);
    return builder_.as_the_op(
        [&] { return scaled(product, real(by_stretch(b_.scales, depth_)), bias_); });
  }

  const ProductBuilder& builder_;
  Value a_;
  Value bias_;
  Quantized b_;
  int64_t depth_;
  int64_t columns_;
  int64_t stretch_;  ///< of the depth, that shares one of b's scales
  Value stored_;     ///< b, if it is packed already
  bool has_nibbles_;
  bool has_small_pairs_;
  ir::ProductLayout layout_{};
};

Value multiply_halves(const ProductBuilder& builder, Value a, const Quantized& b, Value bias) {
  const Value rounded = rounded_if_faster(builder, a, b, a->shape.back());
  const bool has_few_rows =
      (a->numel().typical() <= kRowsBoundByMemory * a->shape.back().typical());
  if (ir::as_literal(b.scales) != ir::Scalar(1.0) || !(rounded || has_few_rows)) return {};
  return lay_out_matmul(builder, rounded ? rounded : a, b.values, bias);
}

/// The zero point is the padding, so each result holds it once for each of the filter's weights.
Value convolve_integers(const ProductBuilder& builder, Convolving c, const Quantized& x,
                        Value filters) {
  const Value zero_points = if_uniform(x.zero_points, axes_after_first(c.x));
  const Value common = if_uniform(zero_points, {0});
  const Value sums = ir::reduce(ir::Op::Add, whole(filters), axes_after_first(filters));
  c.x = x.values;
  c.w = filters;
  c.fill = ir::cast(common ? common : zero_points, DType::UInt8);
  c.bias = common ? ir::reshape(sums * -whole(common), {c.result[1]}) : Value();
  const Value product = lay_out_convolution(builder, c, {});
  return common ? product : product - whole(zero_points) * ir::transpose(sums, 0, 1);
}

}  // namespace

Value lay_out_quantized_matmul(const ProductBuilder& builder, Value a, Value b, Value bias) {
  if (ir::is_byte(a->dtype)) {
    const Value one = ir::full(*a->graph, 1.0, DType::Float32, {1, 1});
    const Quantized bytes = as_bytes({a}, DType::UInt8);
    return QuantizedMatMul(builder, a, ir::dequantize({}, b->shape, b, one, {}), {})
        .exact_sums(bytes.values, if_uniform(bytes.zero_points, {0, 1}));
  }
  if (varying_batch_rank(b) != 0) return {};
  b = drop_batch_axes(b, 0);
  const std::optional<Quantized> weights = ir::as_quantized(b);
  if (!weights || !ir::is_constant(weights->source->shape) || !ir::is_constant(b->shape)) return {};
  if (ir::is_half(weights->values->dtype)) return multiply_halves(builder, a, *weights, bias);
  return QuantizedMatMul(builder, a, b, bias).lay_out();
}

Value lay_out_quantized_convolution(const ProductBuilder& builder, const Convolving& c) {
  std::optional<Quantized> w = ir::as_quantized(c.w);
  const Value by_filter = w ? if_uniform(w->scales, axes_after_first(c.w)) : Value();
  if (!by_filter || is_thin(c, builder.lanes())) return {};
  const Value w_scales = real(ir::transpose(by_filter, 0, 1));
  const Value bias = c.bias ? ir::reshape(c.bias, w_scales->shape) : Value();
  const bool is_light = is_depthwise(c, builder.lanes());

  if (ir::is_half(w->values->dtype)) {
    const Value x = is_light ? Value() : rounded_if_faster(builder, c.x, *w, c.w->shape[1]);
    if (!x) return {};
    const Value product =
        lay_out_convolution(builder, {x, real(w->values), {}, c.window, c.result}, {});
    return builder.as_the_op([&] { return plus(product * w_scales, bias); });
  }

  w = as_bytes(*w, DType::Int8);
  if (has_zero_points(*w) || (c.w->numel() / c.w->shape[0]).fixed() > kLongestExactSum) return {};
  std::optional<Quantized> x = given_bytes(c.x);
  const ir::Axes image = axes_after_first(c.x);
  if (!x || !if_uniform(x->scales, image) || !if_uniform(x->zero_points, image)) {
    // Finding the range of an image takes longer than a depthwise convolution of it.
    if (!w->kind().lowers_products || is_light) return {};
    x = quantize_images(c.x);
  }
  const bool has_small_pairs = w->kind().has_small_pairs && w->values == w->source->operands[0];
  const Value product =
      convolve_integers(builder.with_small_pairs(has_small_pairs), c, *x, w->values);
  Value x_scales = if_uniform(x->scales, image);
  if (const Value common = if_uniform(x_scales, {0})) x_scales = common;
  return builder.as_the_op([&] { return scaled(real(product), real(x_scales) * w_scales, bias); });
}

}  // namespace braid::schedule
