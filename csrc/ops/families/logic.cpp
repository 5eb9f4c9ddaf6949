#include "ops/families.h"
#include "ops/pointwise.h"
#include "ops/promotion.h"

namespace braid::ops {
namespace {

using enum Domain;
using ir::Op;

Value truth(Value x) { return ir::cast(x, DType::Bool); }

Lowering logical(Op op) {
  return binary(Any, [op](Value a, Value b) { return ir::apply(op, truth(a), truth(b)); });
}

/// A test of floats, which has the same answer for every integer.
Lowering float_test(Value (*test)(Value), bool for_integers) {
  return unary(Any, [=](Value x) {
    return ir::is_float(x->dtype) ? test(x)
                                  : ir::full(*x->graph, int64_t{for_integers}, DType::Bool);
  });
}

Value read_mask(const Tensor& mask) {
  require(mask.dtype() == DType::Bool, "the mask is {}, not bool", ir::name_of(mask.dtype()));
  return mask.read();
}

Argument choose(const Call& call) {
  const Tensor& condition = call[0].tensor();
  const std::array sides = {call[1].operand(call.graph), call[2].operand(call.graph)};
  const DType type = result_type(sides, call.modes.default_dtype);
  const Value chosen = where(read_mask(condition), sides[0].read(type), sides[1].read(type));
  for (const int side : {1, 2})
    if (call[side].is_number()) call[side].require_within(call.graph, type);
  return elementwise_result(chosen, std::array{condition.geometry(), geometry_as(sides[0], type),
                                               geometry_as(sides[1], type)});
}

Argument masked_fill(const Call& call) {
  const Value x = call.self().read();
  return make_tensor(where(read_mask(call["mask"].tensor()), call["value"].like(x), x));
}

void define_comparisons(Table& table) {
  table.define("eq.Tensor eq.Scalar", binary(Any, Op::Eq)).in_place();
  table.define("ne.Tensor ne.Scalar not_equal.Tensor not_equal.Scalar", binary(Any, Op::Ne))
      .in_place();
  table.define("lt.Tensor lt.Scalar less.Tensor less.Scalar", binary(Any, Op::Lt)).in_place();
  table.define("le.Tensor le.Scalar less_equal.Tensor less_equal.Scalar", binary(Any, Op::Le))
      .in_place();
  table
      .define("gt.Tensor gt.Scalar greater.Tensor greater.Scalar",
              binary(Any, [](Value a, Value b) { return a > b; }))
      .in_place();
  table
      .define("ge.Tensor ge.Scalar greater_equal.Tensor greater_equal.Scalar",
              binary(Any, [](Value a, Value b) { return a >= b; }))
      .in_place();

  table.define("isnan", float_test(ir::is_nan, false));
  table.define("isinf", float_test([](Value x) { return equal(abs(x), kInfinity); }, false));
  table.define("isposinf", float_test([](Value x) { return equal(x, kInfinity); }, false));
  table.define("isneginf", float_test([](Value x) { return equal(x, -kInfinity); }, false));
  table.define("isfinite", float_test([](Value x) { return abs(x) < kInfinity; }, true));
  table.define("signbit", unary(Any, [](Value x) {
                 return (ir::is_float(x->dtype) ? copysign(1, x) : x) < 0;
               }));
}

void define_bitwise(Table& table) {
  table.define("bitwise_not", unary(Bits, Op::Not)).in_place();
  for (const auto& [name, op] : {std::pair{"and", Op::And}, {"or", Op::Or}, {"xor", Op::Xor}}) {
    table.define(fmt::format("logical_{}", name), logical(op)).in_place();
    table.define(fmt::format("bitwise_{0}.Tensor bitwise_{0}.Scalar", name), binary(Bits, op))
        .in_place();
    table
        .define(fmt::format("__{0}__.Tensor __{0}__.Scalar bitwise_{0}.Scalar_Tensor", name),
                binary(Bits, op))
        .in_place(fmt::format("__i{0}__.Tensor __i{0}__.Scalar", name));
  }
  for (const auto& [side, op] : {std::pair{"left", Op::Shl}, {"right", Op::Shr}}) {
    table
        .define(fmt::format("bitwise_{0}_shift.Tensor bitwise_{0}_shift.Tensor_Scalar", side),
                binary(Integers, op))
        .in_place();
    table
        .define(fmt::format("__{0}shift__.Tensor __{0}shift__.Scalar", side[0]),
                binary(Integers, op))
        .in_place(fmt::format("__i{0}shift__.Tensor __i{0}shift__.Scalar", side[0]));
  }
}

}  // namespace

void define_logic(Table& table) {
  table.begin_heading("Comparison and logic");
  define_comparisons(table);
  define_bitwise(table);
  table.define("logical_not", unary(Any, [](Value x) { return ~truth(x); })).in_place();
  table.define("where.self where.ScalarSelf where.ScalarOther where.Scalar", choose);
  table.define("masked_fill.Scalar masked_fill.Tensor", masked_fill).in_place();
}

}  // namespace braid::ops
