#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

// In float32, the tail of the bell curve is the fourth power of a polynomial. That takes no exp, no
// division and no choice between ranges, and it cannot overshoot 0 or 1.

namespace braid::codegen::math {
namespace {

/// erfc(a) for a float64 a >= 0.
Pack upper_tail(Pack a) {
  a = at_most(a, 28);
  // exp magnifies the rounding of a^2, so square only the top half of a and correct for the rest.
  const Pack head = from_bits(bits(a) & -(int64_t{1} << 27));
  const Pack rest = (head - a) * (head + a);
  const Pack expm1_rest = rest * fma(fma(rest, 1.0 / 6, 0.5), rest, 1);
  const Pack scaled = kErfc((a - 4) / (a + 4)) / fma(a, 2, 1);
  return exp(-head * head) * fma(scaled, expm1_rest, scaled);
}

}  // namespace

Pack erf(Pack x) {
  if (x.width() == 64) {
    return select(abs(x) < 1, fma(kErf(x * x), x, x), copysign(1 - upper_tail(abs(x)), x));
  }
  // 1 - (1 - w / 4)^4, squared out in two steps that lose nothing near zero.
  const Pack a = at_most(abs(x), 4);
  const Pack w = a * kErfRoot(a);
  const Pack v = fma(w * -0.125, w, w);
  return copysign(fma(v * -0.25, v, v), x);
}

Pack erfc(Pack x) {
  const Pack wide = to_float(x, 64);
  const Pack tail = upper_tail(abs(wide));
  return to_float(select(wide < 0, 2 - tail, tail), x.width());
}

Pack normal_cdf(Pack x) {
  if (x.width() == 64) return 0.5 * erfc(x * (-std::numbers::sqrt2 / 2));
  const Pack a = at_most(abs(x), 5.75);
  const Pack root = fma(kNormalTailRoot(a), a, 1);
  const Pack square = root * root;
  // Subtracting from one rounds the farthest tail away, which leaves exactly 0 or 1.
  return fma(fma(-square, square, 1), copysign(0.5, x), 0.5);
}

}  // namespace braid::codegen::math
