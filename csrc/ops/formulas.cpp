#include "ops/formulas.h"

#include <cmath>
#include <numbers>

#include "ir/gradients/slopes.h"

namespace braid::ops {
namespace {

Value row_max(Value x, int64_t axis) { return ir::reduce(ir::Op::Max, x, {axis}); }

Value with_softmax_gradient(Value result, Value x, int64_t axis) {
  return with_gradient(result, {x},
                       [=](Value g, Value y) { return std::vector{y * (g - sum(g * y, {axis}))}; });
}

}  // namespace

Size extent(Value x, const Axes& axes) {
  Size count = 1;
  for (const int64_t axis : axes) count *= x->shape[axis];
  return count;
}

Value sum(Value x, const Axes& axes) { return ir::reduce(ir::Op::Add, x, axes); }
Value mean(Value x, const Axes& axes) { return sum(x, axes) / extent(x, axes); }

Value root_of_squares(Value x) {
  return with_gradient(sqrt(x), {x}, [](Value g, Value y) {
    const Value is_zero = equal(y, 0);
    return std::vector{where(is_zero, 0, g / (2 * where(is_zero, 1, y)))};
  });
}

Value vector_norm(Value x, const Axes& axes, double order) {
  if (std::isinf(order)) return ir::reduce(order > 0 ? ir::Op::Max : ir::Op::Min, abs(x), axes);
  if (order == 0) return with_zero_gradient(sum(ir::cast(not_equal(x, 0), x->dtype), axes), {x});
  if (order == 1) return sum(abs(x), axes);
  if (order == 2) return root_of_squares(sum(x * x, axes));
  return with_gradient(pow(sum(pow(abs(x), order), axes), 1 / order), {x}, [=](Value g, Value y) {
    const Value is_flat = equal(x, 0) | equal(y, 0);
    const Value ratio = where(is_flat, 1, abs(x)) / where(is_flat, 1, y);
    return std::vector{where(is_flat, 0, g * ir::sign(x) * pow(ratio, order - 1))};
  });
}

Extreme find_extreme(ir::Op op, Value x, int64_t axis) {
  const Value extreme = ir::reduce(op, x, {axis});
  const Value matches = ir::is_float(x->dtype) ? equal(x, extreme) | is_nan(x) : equal(x, extreme);
  // The narrower type doubles the lanes.
  const Size length = x->shape[axis];
  const DType type = guard(length <= INT32_MAX) ? DType::Int32 : DType::Int64;
  const Value place = ir::cast(ir::coordinate(*x->graph, x->shape, axis), type);
  const Value first = ir::reduce(ir::Op::Min, where(matches, place, length), {axis});
  const auto to_first = [=](Value g) { return where(equal(place, first), g, 0); };
  return {with_gradient(extreme, x, to_first), ir::cast(first, DType::Int64)};
}

Value softmax(Value x, int64_t axis) {
  const Value weights = softmax_exp(x - row_max(x, axis));
  return with_softmax_gradient(weights * (1 / sum(weights, {axis})), x, axis);
}

Value safe_softmax(Value x, int64_t axis) {
  const Value peak = row_max(x, axis);
  const Value is_hidden = equal(peak, -kInfinity);
  const Value weights = softmax_exp(x - where(is_hidden, 0, peak));
  return with_softmax_gradient(weights * where(is_hidden, 0, 1 / sum(weights, {axis})), x, axis);
}

Value log_softmax(Value x, int64_t axis) {
  const Value shifted = x - row_max(x, axis);
  return with_gradient(
      shifted - log(sum(softmax_exp(shifted), {axis})), {x},
      [=](Value g, Value y) { return std::vector{g - softmax_exp(y) * sum(g, {axis})}; });
}

Normalized normalize(Value x, const Axes& axes, ir::Term eps) {
  const Value center = mean(x, axes);
  const Value deviation = x - center;
  const Value inverse_deviation = 1 / sqrt(mean(deviation * deviation, axes) + eps);
  return {deviation * inverse_deviation, center, inverse_deviation};
}

Value affine(Value x, Value weight, Value bias) {
  if (weight && bias) return fma(x, weight, bias);
  if (weight) return x * weight;
  return bias ? x + bias : x;
}

Value clamp(Value x, ir::Term least, ir::Term greatest) {
  return with_gradient(minimum(maximum(x, least), greatest), x,
                       [=](Value g) { return where((x >= least) & (x <= greatest), g, 0); });
}

Value saturate(Value x, ir::Term least, ir::Term greatest) {
  return with_gradient(minimum(maximum(x, least), greatest), x,
                       [=](Value g) { return where((x > least) & (x < greatest), g, 0); });
}

Value relu(Value x) {
  return with_gradient(maximum(x, 0), {x},
                       [](Value g, Value y) { return std::vector{where(y <= 0, 0, g)}; });
}

Value softplus(Value x) {
  const Value small = softmax_exp(-abs(x));
  Value rest = log1p(small);
  if (x->dtype == DType::Float32) {
    // It is 2 atanh(s), with s at most 1/3. The first term left out is below 2^-26 of the sum.
    constexpr int kLastPower = 13;
    const Value s = small / (small + 2);
    Value series = ir::literal_like(x, 2.0 / kLastPower);
    for (int power = kLastPower - 2; power > 0; power -= 2)
      series = fma(s * s, series, 2.0 / power);
    rest = s * series;
  }
  return with_gradient(maximum(x, 0) + rest, x, [=](Value g) { return g * sigmoid(x); });
}

Value gelu(Value x) { return x * normal_cdf(x); }

Value gelu_tanh(Value x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), with u = sqrt(2 / pi) * (x + 0.044715 x^3).
  constexpr double kScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * sigmoid(x * fma(x * x, kScale * 0.044715, kScale));
}

Value repeat_along(Value x, int64_t axis, Size times, Repeated what) {
  times = times.settled();
  if (same(times, 1)) return x;
  const int64_t inner = what == Repeated::EachElement ? 1 : 0;
  const Value spaced = ir::unsqueeze(x, axis + inner);
  Shape expanded = spaced->shape;
  expanded[axis + inner] = times;
  const Value repeated = ir::expand(spaced, checked_shape(expanded));
  Shape merged = x->shape;
  merged[axis] *= times;
  return ir::reshape(repeated, merged);
}

}  // namespace braid::ops
