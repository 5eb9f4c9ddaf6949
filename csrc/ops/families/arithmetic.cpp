#include "ir/gradients/slopes.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/pointwise.h"
#include "ops/promotion.h"
#include "ops/size_tensors.h"

namespace braid::ops {
namespace {

using enum Domain;
using ir::Op;

/// a + alpha * b, or a - alpha * b.
Tensor add_scaled(const Call& call, Op op, const Argument& a, const Argument& b) {
  const std::vector<Tensor> tensors = {a.operand(call.graph), b.operand(call.graph)};
  for (const Tensor& tensor : tensors)
    require(op == Op::Add || tensor.dtype() != DType::Bool, "bools cannot be subtracted");
  const Operands x(call, Any, tensors);
  const Argument& alpha = call["alpha"];
  require(alpha.is_bool() ? x.dtype() == DType::Bool : ir::is_float(x.dtype()) || !alpha.is_real(),
          "alpha's type does not suit {}", ir::name_of(x.dtype()));
  if (alpha.is_always(1)) return x.result(ir::apply(op, x[0], x[1]));

  const Value scale = x.rounded(alpha.value(call.graph, x.dtype()));
  if (ir::is_float(x.dtype())) return x.result(fma(x[1], op == Op::Add ? scale : -scale, x[0]));
  // Eager subtracts by adding with -alpha.
  if (op == Op::Sub) Argument(-alpha.integer()).require_within(call.graph, x.dtype());
  return x.result(ir::apply(op, x[0], x[1] * scale));
}

/// Whether a truncating division's remainder lies on the other side of zero from the divisor.
Value needs_flooring(Value remainder, Value divisor) {
  return not_equal(remainder, 0) & ((remainder < 0) ^ (divisor < 0));
}

/// Python's `//` of two sizes that a trace holds in tensors. The general formula would have to ask
/// for their signs and whether the division is exact.
Value quotient_of_sizes(Value a, Value b) {
  if (a->dtype != DType::Int64 || !same(a->numel(), 1)) return {};
  const std::optional<Size> divisor = size_held_by(b);
  const std::optional<Size> dividend = divisor ? size_held_by(a) : std::nullopt;
  if (!dividend || !guard(*divisor > 0)) return {};
  return ir::number_like(a, *dividend / *divisor);
}

Value floored_remainder(Value a, Value b) {
  if (const Value quotient = quotient_of_sizes(a, b)) return a - quotient * b;
  const Value remainder = rem(a, b);
  return where(needs_flooring(remainder, b), remainder + b, remainder);
}

/// Python's `//`. `step` rounds each intermediate as eager does for this dtype.
Value floored_quotient(Value a, Value b, const std::function<Value(Value)>& step) {
  if (const Value quotient = quotient_of_sizes(a, b)) return quotient;
  const Value remainder = rem(a, b);
  const Value borrow = ir::cast(needs_flooring(remainder, b), a->dtype);
  if (!ir::is_float(a->dtype)) return a / b - borrow;

  // Dividing the exact multiple keeps the result in step with the remainder.
  const Value quotient = step(step(step(a - remainder) / b) - borrow);
  const Value whole = floor(quotient);
  const Value nearest = where(quotient - whole > 0.5, whole + 1, whole);
  return where(equal(b, 0), a / b, where(equal(quotient, 0), copysign(0, a / b), nearest));
}

Tensor divide(const Call& call, const Argument& mode) {
  const Operands x(call, mode.is_none() ? AsFloats : Numbers, 2);
  const Value a = x[0];
  const Value b = x.unrounded(1);
  if (mode.is_none()) return x.result(a / b);

  const auto step = [&](Value value) { return same(b->numel(), 1) ? value : x.rounded(value); };
  if (mode.string() == "floor")
    return x.result(with_zero_gradient(floored_quotient(a, b, step), {a, b}));
  require(mode.string() == "trunc", "rounding mode '{}' is unknown", mode.string());
  return x.result(ir::is_float(x.dtype()) ? trunc(step(a / b)) : a / b);
}

/// Special exponents are treated as in eager, since that shows: sqrt(-inf) is NaN, while
/// pow(-inf, 0.5) is inf. Null for any other.
Value special_power(Value x, double power, DType type) {
  if (power == 0) return ir::expand(ir::literal_like(x, int64_t{1}), x->shape);
  if (power == 1) return x;
  if (power == 2) return x * x;
  if (power == 3) return x * x * x;
  if (power == -1) return 1 / x;
  if (power == -2 && !ir::is_half(type)) return 1 / (x * x);
  if (power == 0.5 && type != DType::Float16) return sqrt(x);
  if (power == -0.5 && type != DType::Float16) return 1 / sqrt(x);
  return {};
}

/// Gives `result`, which is x to the power, a gradient that is a power too.
Value with_power_gradient(Value result, Value x, double power) {
  if (power == 0) return with_zero_gradient(result, {x});
  return with_gradient(result, x, [=](Value g) {
    const Value lower = special_power(x, power - 1, x->dtype);
    return g * (power * with_power_gradient(lower ? lower : pow(x, power - 1), x, power - 1));
  });
}

Tensor power_of_number(const Call& call, const Argument& exponent) {
  const Operands operands(call, Numbers, {call.self(), exponent.operand(call.graph)});
  const double power = exponent.real();
  require(ir::is_float(call.self().dtype()) || exponent.is_real() || power >= 0,
          "an integer is raised to a negative power");
  const DType type = operands.dtype();
  const Value x = operands[0];
  Value result = special_power(x, power, type);
  if (!result) result = pow(x, operands.rounded(exponent.value(call.graph, type)));
  return elementwise_result(ir::cast(with_power_gradient(result, x, power), type),
                            std::array{geometry_as(call.self(), type)});
}

Argument power(const Call& call) {
  if (call[1].is_number()) return power_of_number(call, call[1]);
  const Operands x(call, Numbers, 2);
  const Tensor result = x.result(pow(x[0], x[1]));
  return call[0].is_number() ? make_tensor(result.read()) : result;
}

/// Either bound may be absent. At a tie, x shares the gradient with a bound that is a tensor, and
/// has none if that is a number.
Value clamp_to(Value x, Value least, Value greatest, bool are_tensors) {
  Value result = least ? maximum(x, least) : x;
  if (greatest) result = minimum(result, greatest);
  if (!are_tensors) {
    return with_gradient(result, x, [=](Value g) {
      if (least) g = where(x > least, g, 0);
      return greatest ? where(x < greatest, g, 0) : g;
    });
  }
  if (!least || !greatest) return result;
  return with_gradient(result, {x, least, greatest}, [=](Value g, Value /*result*/) {
    const Value are_apart = least < greatest;
    const Value are_crossed = least > greatest;
    const auto share = [&](Value bound) { return where(are_apart & equal(x, bound), g * 0.5, 0); };
    const Value is_outside = (x < least) | (x > greatest) | are_crossed;
    return std::vector{where(is_outside, 0, g - share(least) - share(greatest)),
                       where((x < least) & ~are_crossed, g, share(least)),
                       where((x > greatest) | are_crossed, g, share(greatest))};
  });
}

Argument clamp_between(const Call& call) {
  std::vector<Tensor> tensors = {call.self()};
  const Argument& least = call.optional("min");
  const Argument& greatest = call.optional("max");
  for (const Argument& bound : {least, greatest})
    if (!bound.is_none()) tensors.push_back(bound.operand(call.graph));
  require(tensors.size() > 1, "it has neither bound");
  const Operands x(call, Numbers, tensors);

  const auto bound = [&](const Argument& limit) {
    // Some versions of torch wrap such a bound, and others ignore it.
    require(x.dtype() != DType::UInt8 || limit.is_tensor() || limit.real() >= 0,
            "a bound of a uint8 tensor is negative");
    return x.rounded(limit.is_tensor() ? limit.tensor().read()
                                       : limit.value(call.graph, x.dtype()));
  };
  const bool are_tensors = least.is_tensor() || greatest.is_tensor();
  const Value value = clamp_to(x[0], least.is_none() ? Value() : bound(least),
                               greatest.is_none() ? Value() : bound(greatest), are_tensors);
  if (are_tensors) return x.result(value);
  return elementwise_result(ir::cast(value, x.dtype()),
                            std::array{geometry_as(call.self(), x.dtype())});
}

Argument interpolate(const Call& call) {
  const Argument& weight = call["weight"];
  const DType type = call.self().dtype();
  const bool has_weights = weight.is_tensor() && weight.tensor().rank() > 0;
  require(call["end"].tensor().dtype() == type && (!has_weights || weight.tensor().dtype() == type),
          "the operands' dtypes differ");
  const Operands x(call, Floats, weight.is_tensor() ? 3 : 2);
  require(x.dtype() == type, "the operands' dtypes differ");
  // Starting from the nearer end makes both ends exact.
  const Value w = weight.is_tensor() ? x[2] : weight.like(x[0]);
  const Value is_near_start = abs(w) < 0.5;
  return x.result(
      fma(where(is_near_start, w, w - 1), x[1] - x[0], where(is_near_start, x[0], x[1])));
}

/// self + value * tensor1 `op` tensor2.
Lowering add_combined(Op op) {
  return [op](const Call& call) -> Argument {
    const Operands x(call, Numbers, 3);
    require(op == Op::Mul || ir::is_float(call[1].tensor().dtype()) ||
                ir::is_float(call[2].tensor().dtype()),
            "it does not divide integers");
    return x.result(x[0] + ir::apply(op, call["value"].like(x[0]) * x[1], x[2]));
  };
}

/// Op::Min or Op::Max, in which a number beats a NaN.
Lowering ignoring_nan(Op op) {
  return binary(Any, [op](Value a, Value b) {
    return where(is_nan(b), a, where(is_nan(a), b, ir::apply(op, a, b)));
  });
}

void define_sums_and_products(Table& table) {
  table
      .define("add.Tensor add.Scalar",
              [](const Call& call) { return add_scaled(call, Op::Add, call[0], call[1]); })
      .in_place();
  table
      .define("sub.Tensor sub.Scalar subtract.Tensor subtract.Scalar",
              [](const Call& call) { return add_scaled(call, Op::Sub, call[0], call[1]); })
      .in_place();
  table.define("rsub.Tensor rsub.Scalar",
               [](const Call& call) { return add_scaled(call, Op::Sub, call[1], call[0]); });
  table
      .define("mul.Tensor mul.Scalar multiply.Tensor multiply.Scalar",
              [](const Call& call) {
                const Operands x(call, Any, 2);
                return x.result(x[0] * x.unrounded(1));
              })
      .in_place();
  table.define("addcmul", add_combined(Op::Mul)).in_place();
  table.define("addcdiv", add_combined(Op::Div)).in_place();
  table.define("lerp.Tensor lerp.Scalar", interpolate).in_place();
  table.define("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", power)
      .in_place("pow_.Tensor pow_.Scalar");
  table.define("square", [](const Call& call) { return power_of_number(call, int64_t{2}); })
      .in_place();
}

void define_quotients(Table& table) {
  table
      .define(
          "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode divide.Tensor divide.Scalar "
          "divide.Tensor_mode divide.Scalar_mode true_divide.Tensor true_divide.Scalar",
          [](const Call& call) { return divide(call, call.optional("rounding_mode")); })
      .in_place();
  table
      .define("floor_divide floor_divide.Scalar",
              [](const Call& call) { return divide(call, std::string("floor")); })
      .in_place("floor_divide_.Tensor floor_divide_.Scalar");
  table.define("remainder.Tensor remainder.Scalar", binary(Numbers, floored_remainder)).in_place();
  table.define("remainder.Scalar_Tensor", binary(Numbers, floored_remainder));
  table.define("fmod.Tensor fmod.Scalar", binary(Numbers, Op::Rem)).in_place();
  table.define("reciprocal", unary(AsFloats, [](Value x) { return 1 / x; })).in_place();
}

void define_signs_and_bounds(Table& table) {
  table.define("neg negative", unary(Numbers, Op::Neg)).in_place().keeps_dtype_and_shape();
  table.define("abs absolute", unary(Numbers, Op::Abs)).in_place().keeps_dtype_and_shape();
  table.define("prim::abs", unary(Numbers, Op::Abs));
  table.define("sign sgn", unary(Any, [](Value x) { return with_zero_gradient(sign(x), {x}); }))
      .in_place()
      .keeps_dtype_and_shape();
  table.define("copysign.Tensor copysign.Scalar", binary(AsFloats, Op::CopySign)).in_place();
  table.define("maximum max.other", binary(Any, Op::Max));
  table.define("minimum min.other", binary(Any, Op::Min));
  table.define("fmax", ignoring_nan(Op::Max));
  table.define("fmin", ignoring_nan(Op::Min));
  table
      .define(
          "clamp clamp.Tensor clip clip.Tensor clamp_min clamp_min.Tensor clamp_max "
          "clamp_max.Tensor",
          clamp_between)
      .in_place();
}

}  // namespace

void define_arithmetic(Table& table) {
  table.begin_heading("Arithmetic");
  define_sums_and_products(table);
  define_quotients(table);
  define_signs_and_bounds(table);
}

}  // namespace braid::ops
