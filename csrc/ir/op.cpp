#include "ir/op.h"

#include <array>
#include <cstddef>

namespace braid::ir {
namespace {

using enum Domain;

constexpr auto kTraits = std::to_array<OpTraits>({
    {Op::Cast, "cast", Stored, 1, 1},
    {Op::Quantize, "quantize", Floats, 1, 5},
    {Op::Select, "select", Stored, 3, 1},
    {Op::Add, "add", Numbers, 2, 1},
    {Op::Sub, "sub", Numbers, 2, 1},
    {Op::Mul, "mul", Numbers, 2, 1},
    {Op::Neg, "neg", Numbers, 1, 1},
    {Op::Abs, "abs", Numbers, 1, 1},
    {Op::Min, "min", Numbers, 2, 2},
    {Op::Max, "max", Numbers, 2, 2},
    {Op::Eq, "eq", Numbers, 2, 1},
    {Op::Ne, "ne", Numbers, 2, 1},
    {Op::Lt, "lt", Numbers, 2, 1},
    {Op::Le, "le", Numbers, 2, 1},
    {Op::Div, "div", Numbers, 2, 8},
    {Op::Rem, "rem", Numbers, 2, 30},
    {Op::Pow, "pow", Numbers, 2, 60},
    {Op::Not, "not", Integers, 1, 1},
    {Op::And, "and", Integers, 2, 1},
    {Op::Or, "or", Integers, 2, 1},
    {Op::Xor, "xor", Integers, 2, 1},
    {Op::Shl, "shl", Integers, 2, 2},
    {Op::Shr, "shr", Integers, 2, 2},
    {Op::CheckIndex, "check_index", Integers, 2, 3},
    {Op::Fma, "fma", Floats, 3, 1},
    {Op::CheckFinite, "check_finite", Floats, 1, 3},
    {Op::CopySign, "copysign", Floats, 2, 2},
    {Op::Floor, "floor", Floats, 1, 1},
    {Op::Ceil, "ceil", Floats, 1, 1},
    {Op::Trunc, "trunc", Floats, 1, 1},
    {Op::Round, "round", Floats, 1, 1},
    {Op::Sqrt, "sqrt", Floats, 1, 10},
    {Op::Exp, "exp", Floats, 1, 14},
    {Op::Exp2, "exp2", Floats, 1, 12},
    {Op::Expm1, "expm1", Floats, 1, 18},
    {Op::Log, "log", Floats, 1, 20},
    {Op::Log2, "log2", Floats, 1, 20},
    {Op::Log10, "log10", Floats, 1, 20},
    {Op::Log1p, "log1p", Floats, 1, 26},
    {Op::Sin, "sin", Floats, 1, 24},
    {Op::Cos, "cos", Floats, 1, 24},
    {Op::Tan, "tan", Floats, 1, 34},
    {Op::Asin, "asin", Floats, 1, 30},
    {Op::Acos, "acos", Floats, 1, 30},
    {Op::Atan, "atan", Floats, 1, 28},
    {Op::Atan2, "atan2", Floats, 2, 40},
    {Op::Hypot, "hypot", Floats, 2, 24},
    {Op::Sinh, "sinh", Floats, 1, 30},
    {Op::Cosh, "cosh", Floats, 1, 26},
    {Op::Tanh, "tanh", Floats, 1, 22},
    {Op::Asinh, "asinh", Floats, 1, 44},
    {Op::Acosh, "acosh", Floats, 1, 44},
    {Op::Atanh, "atanh", Floats, 1, 36},
    {Op::Erf, "erf", Floats, 1, 24},
    {Op::Erfc, "erfc", Floats, 1, 40},
    {Op::SoftmaxExp, "softmax_exp", Floats, 1, 12},
    {Op::Sigmoid, "sigmoid", Floats, 1, 22},
    {Op::NormalCdf, "normal_cdf", Floats, 1, 22},
});

constexpr bool has_a_row_for_each_op() {
  for (size_t row = 0; row < kTraits.size(); ++row) {
    if (static_cast<size_t>(kTraits[row].op) != row) return false;
  }
  return kTraits.back().op == Op::NormalCdf;
}
static_assert(has_a_row_for_each_op());

}  // namespace

const OpTraits& traits(Op op) { return kTraits[static_cast<size_t>(op)]; }

}  // namespace braid::ir
