#include "codegen/elementwise.h"

#include <llvm/IR/PatternMatch.h>

#include "codegen/math/cast.h"
#include "codegen/math/control.h"
#include "codegen/math/functions.h"
#include "support/error.h"

namespace braid::codegen {
namespace {

using ir::DType;
using ir::Op;
using math::Pack;
using math::Packs;

[[noreturn]] void no_such_primitive(Op op, DType dtype) {
  broken_invariant(fmt::format("no {} on {}", ir::traits(op).name, ir::name_of(dtype)));
}

bool is_never_nan(Pack x) { return match(x.value(), llvm::PatternMatch::m_NonNaN()); }

/// `bound` keeps a NaN in its first operand, so only one in its second needs more instructions.
Pack extremum(Pack (*bound)(Pack, math::Term), Pack a, Pack b) {
  if (is_never_nan(b)) return bound(a, b);
  if (is_never_nan(a)) return bound(b, a);
  return select(is_nan(b), b, bound(a, b));
}

Pack emit_float(Op op, DType dtype, const Packs& x) {
  switch (op) {
    case Op::Add: return x[0] + x[1];
    case Op::Sub: return x[0] - x[1];
    case Op::Mul: return x[0] * x[1];
    case Op::Neg: return -x[0];
    case Op::Abs: return abs(x[0]);
    case Op::Min: return extremum(math::at_most, x[0], x[1]);
    case Op::Max: return extremum(math::at_least, x[0], x[1]);
    case Op::Eq: return x[0] == x[1];
    case Op::Ne: return x[0] != x[1];
    case Op::Lt: return x[0] < x[1];
    case Op::Le: return x[0] <= x[1];
    case Op::Div: return x[0] / x[1];
    case Op::Rem: return fmod(x[0], x[1]);
    case Op::Pow: return pow(x[0], x[1]);
    case Op::Fma: return fma(x[0], x[1], x[2]);
    case Op::CheckFinite: return x[0];
    case Op::CopySign: return copysign(x[0], x[1]);
    case Op::Floor: return floor(x[0]);
    case Op::Ceil: return ceil(x[0]);
    case Op::Trunc: return trunc(x[0]);
    case Op::Round: return round(x[0]);
    case Op::Sqrt: return sqrt(x[0]);
    case Op::Exp: return exp(x[0]);
    case Op::SoftmaxExp: return softmax_exp(x[0]);
    case Op::Exp2: return exp2(x[0]);
    case Op::Expm1: return expm1(x[0]);
    case Op::Log: return log(x[0]);
    case Op::Log2: return log2(x[0]);
    case Op::Log10: return log10(x[0]);
    case Op::Log1p: return log1p(x[0]);
    case Op::Sin: return sin(x[0]);
    case Op::Cos: return cos(x[0]);
    case Op::Tan: return tan(x[0]);
    case Op::Asin: return asin(x[0]);
    case Op::Acos: return acos(x[0]);
    case Op::Atan: return atan(x[0]);
    case Op::Atan2: return atan2(x[0], x[1]);
    case Op::Hypot: return hypot(x[0], x[1]);
    case Op::Sinh: return sinh(x[0]);
    case Op::Cosh: return cosh(x[0]);
    case Op::Tanh: return tanh(x[0]);
    case Op::Asinh: return asinh(x[0]);
    case Op::Acosh: return acosh(x[0]);
    case Op::Atanh: return atanh(x[0]);
    case Op::Erf: return erf(x[0]);
    case Op::Erfc: return erfc(x[0]);
    case Op::Sigmoid: return sigmoid(x[0]);
    case Op::NormalCdf: return normal_cdf(x[0]);
    default: no_such_primitive(op, dtype);
  }
}

/// A zero divisor counts as 1, and the least integer over -1 wraps.
Pack integer_quotient(Pack a, Pack b, DType dtype) {
  if (dtype == DType::Bool) return a;
  const bool is_signed = ir::is_signed_integer(dtype);
  const Pack divisor = select(b == 0, 1, b);
  // There is no vector division of integers. LLVM multiplies by a constant's reciprocal, and a
  // float with bits to spare divides exactly.
  const Pack negates = is_signed ? divisor == -1 : divisor == 0;
  const Pack safe = select(negates, 1, divisor);
  if (llvm::isa<llvm::Constant>(b.value()) || dtype == DType::Int64) {
    const auto op = is_signed ? llvm::Instruction::SDiv : llvm::Instruction::UDiv;
    return select(negates, -a, a.with(a.builder().CreateBinOp(op, a.value(), safe.value())));
  }
  const DType real = dtype == DType::Int32 ? DType::Float64 : DType::Float32;
  const Pack quotient = to_integer(cast(a, dtype, real) / cast(safe, dtype, real), 32);
  return select(negates, -a, to_integer(quotient, a.width()));
}

/// By repeated squaring.
Pack integer_power(Pack base, Pack exponent, DType dtype) {
  if (dtype == DType::Bool) return base | ~exponent;
  if (ir::is_signed_integer(dtype)) {
    // Only 1 and -1 have a reciprocal, and it is themselves.
    const Pack is_negative = exponent < 0;
    const Pack is_unit = abs(base) == 1;
    base = select(is_negative & ~is_unit, 0, base);
    exponent = select(is_negative, 2 - (exponent & 1), exponent);
  }
  const auto unfinished = [](const Packs& state) { return state[2] != 0; };
  const auto step = [](const Packs& state) -> Packs {
    const Pack product = state[0];
    const Pack square = state[1];
    const Pack rest = state[2];
    return {select((rest & 1) != 0, product * square, product), square * square,
            shift_in_zeros(rest, 1)};
  };
  return math::repeat_while({constant_like(base, 1), base, exponent}, unfinished, step)[0];
}

Pack emit_integer(Op op, DType dtype, const Packs& x) {
  const bool is_signed = ir::is_signed_integer(dtype);
  const bool is_bool = dtype == DType::Bool;
  const auto less = [&](Pack a, Pack b) { return is_signed ? a < b : unsigned_less(a, b); };
  const auto shift_fits = [&] { return unsigned_less(x[1], x[1].width()); };
  switch (op) {
    case Op::Add: return is_bool ? x[0] | x[1] : x[0] + x[1];
    case Op::Sub: return x[0] - x[1];
    case Op::Mul: return is_bool ? x[0] & x[1] : x[0] * x[1];
    case Op::Neg: return -x[0];
    case Op::Abs: return is_signed ? abs(x[0]) : x[0];
    case Op::Min: return is_bool ? x[0] & x[1] : select(less(x[0], x[1]), x[0], x[1]);
    case Op::Max: return is_bool ? x[0] | x[1] : select(less(x[0], x[1]), x[1], x[0]);
    case Op::Eq: return x[0] == x[1];
    case Op::Ne: return x[0] != x[1];
    case Op::Lt: return less(x[0], x[1]);
    case Op::Le: return ~less(x[1], x[0]);
    case Op::Div: return integer_quotient(x[0], x[1], dtype);
    case Op::Rem: return x[0] - integer_quotient(x[0], x[1], dtype) * x[1];
    case Op::Pow: return integer_power(x[0], x[1], dtype);
    case Op::Not: return ~x[0];
    case Op::And: return x[0] & x[1];
    case Op::Or: return x[0] | x[1];
    case Op::Xor: return x[0] ^ x[1];
    case Op::Shl: return select(shift_fits(), x[0] << x[1], 0);
    case Op::Shr:
      return is_signed ? x[0] >> select(shift_fits(), x[1], x[1].width() - 1)
                       : select(shift_fits(), shift_in_zeros(x[0], x[1]), 0);
    case Op::CheckIndex: return select(unsigned_less(x[0], x[1]), x[0], 0);
    default: no_such_primitive(op, dtype);
  }
}

/// The last place of 1.5 * 2^23 is 1, so adding it rounds, and leaves the integer in the low bits.
Pack quantize(Pack x, DType to) {
  const auto bound = [](ir::Scalar integer) {
    return static_cast<double>(std::get<int64_t>(integer));
  };
  return to_integer(bits(clamp(x, bound(ir::lowest(to)), bound(ir::highest(to))) + 0x1.8p23), 8);
}

Pack emit_value(Op op, DType from, DType to, const Packs& x) {
  if (op == Op::Cast) return cast(x[0], from, to);
  if (op == Op::Quantize) return quantize(x[0], to);
  if (op == Op::Select) return select(x[0], x[1], x[2]);
  if (ir::is_half(from)) no_such_primitive(op, from);
  return ir::is_float(from) ? emit_float(op, from, x) : emit_integer(op, from, x);
}

}  // namespace

llvm::Type* lane_type(llvm::LLVMContext& context, DType dtype) {
  switch (dtype) {
    case DType::Bool: return llvm::Type::getInt1Ty(context);
    case DType::Float32: return llvm::Type::getFloatTy(context);
    case DType::Float64: return llvm::Type::getDoubleTy(context);
    default: return llvm::Type::getIntNTy(context, ir::size_of(dtype) * 8);
  }
}

Computed emit_elementwise(llvm::IRBuilder<>& builder, Op op, DType result_type,
                          std::span<const Vec> operands) {
  Packs x;
  for (const Vec& operand : operands) x.emplace_back(builder, operand.value);
  const DType dtype = operands.front().dtype;
  const Vec result{emit_value(op, dtype, result_type, x).value(), result_type};

  if (op == Op::CheckIndex) {
    return {result, (~unsigned_less(x[0], x[1])).value(), ir::Fault::BadIndex};
  }
  if (op == Op::CheckFinite) {
    return {result, (~(abs(x[0]) < math::kInfinity)).value(), ir::Fault::NotFinite};
  }
  if ((op == Op::Div || op == Op::Rem) && !ir::is_float(dtype)) {
    return {result, (x[1] == 0).value(), ir::Fault::DivisionByZero};
  }
  return {result};
}

}  // namespace braid::codegen
