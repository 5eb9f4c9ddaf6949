#include "ops/formulas.h"

#include <cmath>
#include <numbers>

namespace braid::ops {
namespace {

Value row_max(Value x, int64_t axis) { return ir::reduce(ir::Op::Max, x, {axis}); }

}  // namespace

Size extent(Value x, const Axes& axes) {
  Size count = 1;
  for (const int64_t axis : axes) count *= x->shape[axis];
  return count;
}

Value sum(Value x, const Axes& axes) { return ir::reduce(ir::Op::Add, x, axes); }
Value mean(Value x, const Axes& axes) { return sum(x, axes) / extent(x, axes); }

Value vector_norm(Value x, const Axes& axes, double order) {
  if (std::isinf(order)) return ir::reduce(order > 0 ? ir::Op::Max : ir::Op::Min, abs(x), axes);
  if (order == 0) return sum(ir::cast(not_equal(x, 0), x->dtype), axes);
  if (order == 1) return sum(abs(x), axes);
  if (order == 2) return sqrt(sum(x * x, axes));
  return pow(sum(pow(abs(x), order), axes), 1 / order);
}

Extreme find_extreme(ir::Op op, Value x, int64_t axis) {
  const Value extreme = ir::reduce(op, x, {axis});
  const Value matches = ir::is_float(x->dtype) ? equal(x, extreme) | is_nan(x) : equal(x, extreme);
  // The narrower type doubles the lanes.
  const Size length = x->shape[axis];
  const DType type = guard(length <= INT32_MAX) ? DType::Int32 : DType::Int64;
  const Value place = ir::cast(ir::coordinate(*x->graph, x->shape, axis), type);
  const Value first = ir::reduce(ir::Op::Min, where(matches, place, length), {axis});
  return {extreme, ir::cast(first, DType::Int64)};
}

Value softmax(Value x, int64_t axis) {
  const Value weights = softmax_exp(x - row_max(x, axis));
  return weights * (1 / sum(weights, {axis}));
}

Value safe_softmax(Value x, int64_t axis) {
  const Value peak = row_max(x, axis);
  const Value is_hidden = equal(peak, -kInfinity);
  const Value weights = softmax_exp(x - where(is_hidden, 0, peak));
  return weights * where(is_hidden, 0, 1 / sum(weights, {axis}));
}

Value log_softmax(Value x, int64_t axis) {
  const Value shifted = x - row_max(x, axis);
  return shifted - log(sum(softmax_exp(shifted), {axis}));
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
  return minimum(maximum(x, least), greatest);
}

Value relu(Value x) { return maximum(x, 0); }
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
