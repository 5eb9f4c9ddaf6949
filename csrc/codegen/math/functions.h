#pragma once

#include "codegen/math/pack.h"

// Vector math on float32 and float64. Special values follow C. docs/vector-math.md lists the
// errors.

namespace braid::codegen::math {

// ln(2), with a head whose product with any float64's exponent is exact.
inline constexpr double kLn2Head = 0x1.62e42fefa38p-1;
inline constexpr double kLn2Tail = 0x1.ef35793c7673p-45;

/// A float64 with about twice the bits. The arithmetic on it needs a fused multiply-add.
struct Sum {
  Pack head;
  Pack tail;  ///< far smaller
};

/// Exactly, if `larger` is so in magnitude, or is 0.
inline Sum exact_sum(Term larger, Pack smaller) {
  const Pack head = larger + smaller;
  return {head, (larger - head) + smaller};
}

inline Sum operator*(const Sum& a, const Sum& b) {
  const Pack head = a.head * b.head;
  return {head, fma(a.head, b.tail, fma(a.tail, b.head, fma(a.head, b.head, -head)))};
}

// exponential.cpp
Pack exp(Pack x);
Pack exp(const Sum& x);
Pack softmax_exp(Pack x);
Pack exp2(Pack x);
Pack expm1(Pack x);
Pack sinh(Pack x);
Pack cosh(Pack x);
Pack tanh(Pack x);
Pack sigmoid(Pack x);

// logarithm.cpp
Pack log(Pack x);
Sum precise_log(Pack x);
Pack log2(Pack x);
Pack log10(Pack x);
Pack log1p(Pack x);
Pack asinh(Pack x);
Pack acosh(Pack x);
Pack atanh(Pack x);

// trigonometry.cpp
Pack sin(Pack x);
Pack cos(Pack x);
Pack tan(Pack x);
Pack asin(Pack x);
Pack acos(Pack x);
Pack atan(Pack x);
Pack atan2(Pack y, Pack x);

// error_function.cpp
Pack erf(Pack x);
Pack erfc(Pack x);
Pack normal_cdf(Pack x);

// algebra.cpp
Pack pow(Pack x, Pack y);
Pack hypot(Pack x, Pack y);
Pack fmod(Pack x, Pack y);

}  // namespace braid::codegen::math
