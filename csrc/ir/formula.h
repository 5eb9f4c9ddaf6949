#pragma once

#include <concepts>

#include "ir/build.h"

// Operators and names for the elementwise primitives, so that a lowering reads as its formula:
// `x * sigmoid(1.702 * x)`. A plain number takes the dtype of the value beside it.

namespace braid::ir {

/// A value, a plain number or a size.
class Term {
 public:
  // NOLINTBEGIN(google-explicit-constructor)
  Term(Value value) : value_(value) {}
  Term(Scalar number) : number_(number) {}
  Term(std::integral auto number) : number_(Scalar(static_cast<int64_t>(number))) {}
  Term(std::floating_point auto number) : number_(Scalar(static_cast<double>(number))) {}
  Term(const Size& size) : number_(size) {}
  // NOLINTEND(google-explicit-constructor)

  Value beside(const Term& other) const {
    if (value_) return value_;
    const auto* size = std::get_if<Size>(&number_);
    return size != nullptr ? number_like(other.value_, *size)
                           : literal_like(other.value_, std::get<Scalar>(number_));
  }

 private:
  Value value_;
  std::variant<Scalar, Size> number_;
};

inline Value apply(Op op, Term a, Term b) { return apply(op, {a.beside(b), b.beside(a)}); }

inline Value operator-(Value x) { return apply(Op::Neg, {x}); }
inline Value operator~(Value x) { return apply(Op::Not, {x}); }
inline Value operator+(Term a, Term b) { return apply(Op::Add, a, b); }
inline Value operator-(Term a, Term b) { return apply(Op::Sub, a, b); }
inline Value operator*(Term a, Term b) { return apply(Op::Mul, a, b); }
inline Value operator/(Term a, Term b) { return apply(Op::Div, a, b); }
inline Value operator&(Term a, Term b) { return apply(Op::And, a, b); }
inline Value operator|(Term a, Term b) { return apply(Op::Or, a, b); }
inline Value operator^(Term a, Term b) { return apply(Op::Xor, a, b); }
inline Value operator<(Term a, Term b) { return apply(Op::Lt, a, b); }
inline Value operator<=(Term a, Term b) { return apply(Op::Le, a, b); }
inline Value operator>(Term a, Term b) { return apply(Op::Lt, b, a); }
inline Value operator>=(Term a, Term b) { return apply(Op::Le, b, a); }

// `==` on values compares the handles.
inline Value equal(Term a, Term b) { return apply(Op::Eq, a, b); }
inline Value not_equal(Term a, Term b) { return apply(Op::Ne, a, b); }
inline Value minimum(Term a, Term b) { return apply(Op::Min, a, b); }
inline Value maximum(Term a, Term b) { return apply(Op::Max, a, b); }
inline Value rem(Term a, Term b) { return apply(Op::Rem, a, b); }
inline Value pow(Term a, Term b) { return apply(Op::Pow, a, b); }
inline Value copysign(Term a, Term b) { return apply(Op::CopySign, a, b); }
inline Value check_index(Term a, Term b) { return apply(Op::CheckIndex, a, b); }

inline Value is_nan(Value x) { return not_equal(x, x); }
inline Value where(Value condition, Term a, Term b) {
  return apply(Op::Select, {condition, a.beside(b), b.beside(a)});
}
inline Value fma(Value a, Term b, Term c) { return apply(Op::Fma, {a, b.beside(a), c.beside(a)}); }

inline Value abs(Value x) { return apply(Op::Abs, {x}); }
inline Value check_finite(Value x) { return apply(Op::CheckFinite, {x}); }
inline Value floor(Value x) { return apply(Op::Floor, {x}); }
inline Value ceil(Value x) { return apply(Op::Ceil, {x}); }
inline Value trunc(Value x) { return apply(Op::Trunc, {x}); }
inline Value round(Value x) { return apply(Op::Round, {x}); }
inline Value sqrt(Value x) { return apply(Op::Sqrt, {x}); }
inline Value exp(Value x) { return apply(Op::Exp, {x}); }
inline Value expm1(Value x) { return apply(Op::Expm1, {x}); }
inline Value log(Value x) { return apply(Op::Log, {x}); }
inline Value log1p(Value x) { return apply(Op::Log1p, {x}); }
inline Value sin(Value x) { return apply(Op::Sin, {x}); }
inline Value cos(Value x) { return apply(Op::Cos, {x}); }
inline Value tanh(Value x) { return apply(Op::Tanh, {x}); }
inline Value erf(Value x) { return apply(Op::Erf, {x}); }
inline Value softmax_exp(Value x) { return apply(Op::SoftmaxExp, {x}); }
inline Value sigmoid(Value x) { return apply(Op::Sigmoid, {x}); }
inline Value normal_cdf(Value x) { return apply(Op::NormalCdf, {x}); }

// A size beside a float has no value to take its dtype from. Make it a `number` first.
Value operator+(const Size&, std::floating_point auto) = delete;
Value operator-(const Size&, std::floating_point auto) = delete;
Value operator*(const Size&, std::floating_point auto) = delete;
Value operator/(const Size&, std::floating_point auto) = delete;

}  // namespace braid::ir
