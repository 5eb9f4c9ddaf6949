#include <cmath>
#include <numbers>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/pointwise.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

using enum Domain;
using ir::Op;
using std::numbers::pi;

Lowering rounding(Op op) {
  return unary(Numbers, [op](Value x) { return ir::is_float(x->dtype) ? ir::apply(op, {x}) : x; });
}

Value round_to_decimals(Value x, const Call& call) {
  const double decimals = call["decimals"].real();
  const double scale = std::pow(10, std::abs(decimals));
  return decimals < 0 ? round(x / scale) * scale : round(x * scale) / scale;
}

Value logit(Value x, const Call& call) {
  const Argument& eps = call["eps"];
  const bool clamps = !eps.is_none() && eps.real() >= 0;
  if (clamps) {
    require(eps.real() <= 0.5, "eps is above one half");
    x = clamp(x, eps.like(x), 1 - eps.like(x));
  }
  return with_gradient(log(x / (1 - x)), x, [=](Value g) {
    return where((x >= 0) & (x <= 1), g / (x * (1 - x)), std::nan(""));
  });
}

/// log(base^a + base^b) / log(base), for a base whose natural logarithm is `log_base`.
Lowering log_add_exp(double log_base) {
  return binary(Floats, [log_base](Value a, Value b) {
    const Value is_same_infinity = equal(a, b) & equal(abs(a), kInfinity);
    const Value y =
        where(is_same_infinity, a, maximum(a, b) + log1p(exp(abs(a - b) * -log_base)) / log_base);
    return with_gradient(y, {a, b}, [=](Value g, Value /*result*/) {
      return std::vector{g * sigmoid((a - b) * log_base), g * sigmoid((b - a) * log_base)};
    });
  });
}

/// x * logarithm(y), which is 0 where x is.
Lowering times_logarithm(Op logarithm) {
  return binary(AsFloats, [logarithm](Value x, Value y) {
    const Value factor = ir::apply(logarithm, {y});
    const Value argument = logarithm == Op::Log ? y : y + 1;
    return with_gradient(
        where(equal(x, 0) & ~is_nan(y), 0, x * factor), {x, y}, [=](Value g, Value /*result*/) {
          const Value has_none = (equal(x, 0) & (argument <= 0)) | (equal(g, 0) & ~is_nan(y));
          return std::vector{where(has_none, 0, g * factor), g * x / argument};
        });
  });
}

/// Near 0 the quotient's derivative would cancel, so there it is a series.
Value sinc(Value x) {
  constexpr int kLastPower = 12;  // the next term is below 2^-64
  const Value angle = x * pi;
  const Value is_small = abs(angle) < 0.25;
  const Value near = where(is_small, angle, 0);
  Value series = ir::literal_like(x, 1.0);
  for (int power = kLastPower; power > 0; power -= 2)
    series = fma(near * near * series, -1.0 / (power * (power + 1)), 1);
  const Value far = where(is_small, 1, angle);
  return where(is_small, series, sin(far) / far);
}

Argument nan_to_num(const Call& call) {
  const Tensor& self = call.self();
  if (!ir::is_float(self.dtype())) return clone(self);
  const Value x = self.read_widened();
  const auto replacement = [&](std::string_view name, double otherwise) {
    return call[name].is_none() ? otherwise : call[name].real();
  };
  const double greatest = greatest_finite(self.dtype());
  Value result = where(is_nan(x), replacement("nan", 0), x);
  result = where(equal(x, kInfinity), replacement("posinf", greatest), result);
  result = where(equal(x, -kInfinity), replacement("neginf", -greatest), result);
  return make_tensor(ir::cast(result, self.dtype()), strides_like(self));
}

void define_primitives(Table& table) {
  constexpr std::pair<std::string_view, Op> kPrimitives[] = {
      {"sqrt", Op::Sqrt},
      {"exp", Op::Exp},
      {"exp2", Op::Exp2},
      {"expm1", Op::Expm1},
      {"log", Op::Log},
      {"log2", Op::Log2},
      {"log10", Op::Log10},
      {"log1p", Op::Log1p},
      {"sin", Op::Sin},
      {"cos", Op::Cos},
      {"tan", Op::Tan},
      {"asin arcsin", Op::Asin},
      {"acos arccos", Op::Acos},
      {"atan arctan", Op::Atan},
      {"sinh", Op::Sinh},
      {"cosh", Op::Cosh},
      {"tanh", Op::Tanh},
      {"asinh arcsinh", Op::Asinh},
      {"acosh arccosh", Op::Acosh},
      {"atanh arctanh", Op::Atanh},
      {"erf", Op::Erf},
      {"erfc", Op::Erfc},
      {"sigmoid", Op::Sigmoid},
  };
  for (const auto& [schemas, op] : kPrimitives)
    table.define(schemas, unary(AsFloats, op)).in_place();

  constexpr std::pair<std::string_view, Op> kSpecialAliases[] = {
      {"special_exp2", Op::Exp2}, {"special_expm1", Op::Expm1}, {"special_log1p", Op::Log1p},
      {"special_erf", Op::Erf},   {"special_erfc", Op::Erfc},   {"special_expit", Op::Sigmoid},
  };
  for (const auto& [schemas, op] : kSpecialAliases) table.define(schemas, unary(AsFloats, op));

  table.define("atan2 arctan2", binary(AsFloats, Op::Atan2)).in_place();
  table.define("hypot", binary(Floats, Op::Hypot)).in_place();
}

void define_rounding(Table& table) {
  table.define("floor", rounding(Op::Floor)).in_place().keeps_dtype_and_shape();
  table.define("ceil", rounding(Op::Ceil)).in_place().keeps_dtype_and_shape();
  table.define("trunc fix", rounding(Op::Trunc)).in_place();
  table.define("round", rounding(Op::Round)).in_place();
  table.define("round.decimals", unary(Floats, round_to_decimals)).in_place();
  table.define("frac", unary(Floats, [](Value x) { return x - trunc(x); })).in_place();
}

}  // namespace

void define_math(Table& table) {
  table.begin_heading("Math functions");
  define_primitives(table);
  define_rounding(table);
  table.define("rsqrt", unary(AsFloats, [](Value x) { return 1 / sqrt(x); })).in_place();
  table
      .define("deg2rad",
              preserving_strides(unary(AsFloats, [](Value x) { return x * (pi / 180); })))
      .in_place();
  table
      .define("rad2deg",
              preserving_strides(unary(AsFloats, [](Value x) { return x * (180 / pi); })))
      .in_place();
  table.define("sinc special_sinc", unary(AsFloats, sinc)).in_place("sinc_");
  table.define("logit special_logit", unary(AsFloats, logit)).in_place("logit_");
  table.define("logaddexp", log_add_exp(1));
  table.define("logaddexp2", log_add_exp(std::numbers::ln2));
  table.define("xlogy.Tensor xlogy.Scalar_Other xlogy.Scalar_Self", times_logarithm(Op::Log))
      .in_place("xlogy_.Tensor xlogy_.Scalar_Other");
  table.define("special_xlog1py", times_logarithm(Op::Log1p));
  table.define("nan_to_num", nan_to_num).in_place();
}

}  // namespace braid::ops
