#pragma once

#include "codegen/math/pack.h"

// Vector math on float32 and float64. Special values follow C. docs/vector-math.md lists the
// errors.

namespace braid::codegen::math {

// exponential.cpp
Pack exp(Pack x);
Pack softmax_exp(Pack x);
Pack exp2(Pack x);
Pack expm1(Pack x);
Pack sinh(Pack x);
Pack cosh(Pack x);
Pack tanh(Pack x);
Pack sigmoid(Pack x);

// logarithm.cpp
Pack log(Pack x);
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
