#include "codegen/math/pack.h"

#include <ranges>

#include "codegen/instruction_set.h"
#include "support/error.h"

namespace braid::codegen::math {
namespace {

using llvm::CmpInst;
using llvm::Instruction;
namespace intrinsic = llvm::Intrinsic;

Pack arithmetic(Term a, Term b, Instruction::BinaryOps on_integers,
                Instruction::BinaryOps on_floats) {
  const Pack x = a.beside(b);
  return x.with(x.builder().CreateBinOp(x.is_float() ? on_floats : on_integers, x.value(),
                                        b.beside(a).value()));
}

Pack arithmetic(Term a, Term b, Instruction::BinaryOps op) { return arithmetic(a, b, op, op); }

Pack compare(Term a, Term b, CmpInst::Predicate on_integers, CmpInst::Predicate on_floats) {
  const Pack x = a.beside(b);
  return x.with(x.builder().CreateCmp(x.is_float() ? on_floats : on_integers, x.value(),
                                      b.beside(a).value()));
}

Pack unary(intrinsic::ID id, Pack x) {
  return x.with(x.builder().CreateUnaryIntrinsic(id, x.value()));
}

llvm::Type* integers_like(Pack x, int width) {
  return x.type()->getWithNewType(x.builder().getIntNTy(width));
}

llvm::Type* floats_like(Pack x, int width) {
  llvm::LLVMContext& context = x.builder().getContext();
  return x.type()->getWithNewType(width == 16   ? llvm::Type::getHalfTy(context)
                                  : width == 32 ? llvm::Type::getFloatTy(context)
                                                : llvm::Type::getDoubleTy(context));
}

}  // namespace

Pack Term::beside(const Term& other) const {
  if (pack_) return *pack_;
  const Pack model = other.pack_.value();
  return model.with(model.is_float() ? llvm::ConstantFP::get(model.type(), real_)
                                     : llvm::ConstantInt::getSigned(model.type(), integer_));
}

Pack operator-(Pack x) { return x.is_float() ? x.with(x.builder().CreateFNeg(x.value())) : 0 - x; }
Pack operator~(Pack x) { return x.with(x.builder().CreateNot(x.value())); }
Pack operator+(Term a, Term b) { return arithmetic(a, b, Instruction::Add, Instruction::FAdd); }
Pack operator-(Term a, Term b) { return arithmetic(a, b, Instruction::Sub, Instruction::FSub); }
Pack operator*(Term a, Term b) { return arithmetic(a, b, Instruction::Mul, Instruction::FMul); }
Pack operator/(Term a, Term b) { return arithmetic(a, b, Instruction::FDiv); }
Pack operator&(Term a, Term b) { return arithmetic(a, b, Instruction::And); }
Pack operator|(Term a, Term b) { return arithmetic(a, b, Instruction::Or); }
Pack operator^(Term a, Term b) { return arithmetic(a, b, Instruction::Xor); }
Pack operator<<(Term a, Term b) { return arithmetic(a, b, Instruction::Shl); }
Pack operator>>(Term a, Term b) { return arithmetic(a, b, Instruction::AShr); }
Pack shift_in_zeros(Term a, Term b) { return arithmetic(a, b, Instruction::LShr); }

Pack operator<(Term a, Term b) { return compare(a, b, CmpInst::ICMP_SLT, CmpInst::FCMP_OLT); }
Pack operator<=(Term a, Term b) { return compare(a, b, CmpInst::ICMP_SLE, CmpInst::FCMP_OLE); }
Pack operator>(Term a, Term b) { return b < a; }
Pack operator>=(Term a, Term b) { return b <= a; }
Pack operator==(Term a, Term b) { return compare(a, b, CmpInst::ICMP_EQ, CmpInst::FCMP_OEQ); }
Pack operator!=(Term a, Term b) { return compare(a, b, CmpInst::ICMP_NE, CmpInst::FCMP_UNE); }
Pack unsigned_less(Term a, Term b) { return compare(a, b, CmpInst::ICMP_ULT, CmpInst::FCMP_OLT); }
Pack is_nan(Pack x) { return x.with(x.builder().CreateFCmpUNO(x.value(), x.value())); }
Pack sign_bit(Pack x) { return bits(x) < 0; }

Pack select(Pack condition, Term if_true, Term if_false) {
  return condition.with(condition.builder().CreateSelect(
      condition.value(), if_true.beside(if_false).value(), if_false.beside(if_true).value()));
}

Pack at_least(Pack x, Term low) { return select(x < low, low, x); }
Pack at_most(Pack x, Term high) { return select(high < x, high, x); }
Pack clamp(Pack x, Term low, Term high) { return at_most(at_least(x, low), high); }

Pack fma(Term a, Term b, Term c) {
  if (!instruction_set().has_fma) return a * b + c;
  const Pack x = a.beside(b);
  return x.with(x.builder().CreateIntrinsic(x.type(), intrinsic::fma,
                                            {x.value(), b.beside(x).value(), c.beside(x).value()}));
}

Pack abs(Pack x) { return x.is_float() ? unary(intrinsic::fabs, x) : select(x < 0, -x, x); }

Pack copysign(Term magnitude, Pack sign) {
  return sign.with(sign.builder().CreateCopySign(magnitude.beside(sign).value(), sign.value()));
}

Pack times_sign(Pack x, Pack sign) {
  return from_bits(bits(x) ^ (bits(sign) & bits(constant_like(x, -0.0))));
}

Pack sqrt(Pack x) { return unary(intrinsic::sqrt, x); }
Pack floor(Pack x) { return unary(intrinsic::floor, x); }
Pack ceil(Pack x) { return unary(intrinsic::ceil, x); }
Pack trunc(Pack x) { return unary(intrinsic::trunc, x); }
Pack round(Pack x) { return unary(intrinsic::rint, x); }

Pack bits(Pack x) {
  return x.with(x.builder().CreateBitCast(x.value(), integers_like(x, x.width())));
}

Pack from_bits(Pack x) {
  return x.with(x.builder().CreateBitCast(x.value(), floats_like(x, x.width())));
}

Pack to_float(Pack x, int width) {
  llvm::Type* type = floats_like(x, width);
  return x.with(x.is_float() ? x.builder().CreateFPCast(x.value(), type)
                             : x.builder().CreateSIToFP(x.value(), type));
}

Pack to_integer(Pack x, int width) {
  llvm::Type* type = integers_like(x, width);
  return x.with(x.is_float() ? x.builder().CreateFPToSI(x.value(), type)
                             : x.builder().CreateSExtOrTrunc(x.value(), type));
}

Pack zero_extend(Pack x, int width) {
  return x.with(x.builder().CreateZExt(x.value(), integers_like(x, width)));
}

Pack Polynomial::operator()(Pack x) const {
  const auto coefficients = x.by_width(float32, float64);
  invariant(coefficients.size() > 0, "a polynomial is fitted for the precision it is used in");
  const auto highest_first = coefficients | std::views::reverse;
  Pack sum = constant_like(x, highest_first.front());
  for (const double coefficient : highest_first | std::views::drop(1)) {
    sum = fma(sum, x, coefficient);
  }
  return sum;
}

}  // namespace braid::codegen::math
