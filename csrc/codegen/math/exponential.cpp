#include <cmath>
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

// Everything here writes x as n ln(2) + r with a whole n and a small r, so that e^x = 2^n e^r.

namespace braid::codegen::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

/// A whole number n, as a float and as the bits of 2^(n + shift).
struct Exponent {
  Pack n;
  Pack power_bits;
};

/// Adding this leaves a sum whose last place is 1, so its low bits are a biased exponent.
double rounder(Pack x, int shift) {
  return std::ldexp(1.5, x.mantissa_bits()) + x.exponent_bias() + shift;
}

Exponent read_exponent(Pack sum, int shift) {
  return {sum - rounder(sum, shift), bits(sum) << sum.mantissa_bits()};
}

Exponent nearest_exponent(Pack x, double factor, int shift = 0) {
  return read_exponent(fma(x, factor, rounder(x, shift)), shift);
}

/// x - n * multiple * ln(2), where the first product is exact even without a fused multiply-add.
Pack subtract_ln2(Pack x, Pack n, double multiple = 1) {
  const double head = x.by_width(0x1.62e4p-1, kLn2Head);
  const double tail = x.by_width(ln2 - head, kLn2Tail);
  return fma(n, -multiple * tail, fma(n, -multiple * head, x));
}

/// y 2^n, rounded once, for n up to half as far again as the normal range. `sign` has n's sign.
Pack scale(Pack y, const Exponent& exponent, Pack sign) {
  const double half_range = y.by_width(0x1p64, 0x1p512);
  const Pack outer = select(sign_bit(sign), constant_like(y, 1 / half_range), half_range);
  return y * from_bits(exponent.power_bits - bits(outer)) * outer;
}

/// e^x 2^shift
Pack shifted_exp(Pack x, int shift) {
  const double limit = x.by_width(128, 1024);
  x = clamp(x, -limit, limit);
  // The extra bias is taken off again with the bits of the outer factor in `scale`.
  const Exponent exponent = nearest_exponent(x, log2e, shift + x.exponent_bias());
  const Pack r = subtract_ln2(x, exponent.n);
  return scale(fma(kExp(r), r, 1), exponent, x);
}

/// y coth(y), with which e^(2 y) = (y coth(y) + y) / (y coth(y) - y). That fraction needs less than
/// half the terms of a polynomial, and its division is free where one follows anyway.
Pack times_coth(Pack y) {
  const Pack square = y * y;
  return fma(kCoth(square), square, 1);
}

}  // namespace

Pack exp(Pack x) { return shifted_exp(x, 0); }

Pack exp(const Sum& x) {
  constexpr double kLimit = 1024;
  const Pack head = clamp(x.head, -kLimit, kLimit);
  const Exponent exponent = nearest_exponent(head, log2e, head.exponent_bias());
  const Pack rest = fma(exponent.n, -kLn2Tail, select(abs(x.head) < kLimit, x.tail, 0));
  const auto [r, r_tail] = exact_sum(fma(exponent.n, -kLn2Head, head), rest);
  const Sum leading = exact_sum(1, r);
  const Pack small = fma(kExpm1(r), r * r, fma(r_tail, leading.head, leading.tail));
  return scale(leading.head + small, exponent, head);
}

// The power is built larger by a mantissa's length and more, so that it is normal wherever the
// result is not 0. At the lower bound its biased exponent is 0. That makes it exactly 0, so a
// masked score meets no underflow, which is slow.
Pack softmax_exp(Pack x) {
  const int shift = x.mantissa_bits() + 3;
  x = at_least(x, -ln2 * (x.exponent_bias() + shift));
  const auto [n, power_bits] = nearest_exponent(x, log2e, shift);
  const Pack r = subtract_ln2(x, n);
  return fma(kExp(r), r, 1) * from_bits(power_bits) * std::ldexp(1.0, -shift);
}

Pack exp2(Pack x) {
  const double limit = x.by_width(180, 1500);
  x = clamp(x, -limit, limit);
  const Exponent exponent = read_exponent(x + rounder(x, x.exponent_bias()), x.exponent_bias());
  const Pack r = x - exponent.n;
  return scale(fma(kExp2(r), r, 1), exponent, x);
}

Pack expm1(Pack x) {
  const Pack clamped = clamp(x, -40, x.by_width(89, 710));
  const Exponent exponent = nearest_exponent(clamped, log2e, -1);  // 2^n itself may overflow
  const Pack r = subtract_ln2(clamped, exponent.n);
  const Pack half_power = from_bits(exponent.power_bits);
  const Pack half = fma(half_power, fma(kExpm1(r), r * r, r), half_power - 0.5);
  return select(abs(x) < 0x1p-60, x, half + half);
}

Pack sinh(Pack x) {
  const Pack half_exp = shifted_exp(abs(x), -1);
  const Pack square = x * x;
  const Pack near_zero = fma(kSinh(square), square * x, x);
  return select(square < 1, near_zero, copysign(half_exp - 0.25 / half_exp, x));
}

Pack cosh(Pack x) {
  const Pack half_exp = shifted_exp(abs(x), -1);
  return half_exp + 0.25 / half_exp;
}

// With e^(2 x) = 2^n (d + 2 y) / d, tanh(x) is m / (m + 2 d), where m = 2^(n+1) y - (1 - 2^n) d.
Pack tanh(Pack x) {
  const double limit = x.by_width(10, 20);
  x = clamp(x, -limit, limit);
  const auto [n, twice_power_bits] = nearest_exponent(x, 2 * log2e, 1);
  // The rounding of ln(2) counts only for a large n, where tanh is flat.
  const Pack y = fma(n, -ln2 / 2, x);
  const Pack d = times_coth(y) - y;
  const Pack twice_power = from_bits(twice_power_bits);
  const Pack m = fma(-fma(twice_power, -0.5, 1), d, twice_power * y);
  return m / fma(d, 2, m);
}

// With e^-x = 2^n (c - y) / (c + y). As in eager, the result is 0 once that overflows.
Pack sigmoid(Pack x) {
  x = clamp(x, x.by_width(-88.9, -710.0), 40);
  const auto [n, power_bits] = nearest_exponent(x, -log2e);
  const Pack y = subtract_ln2(x, n, -1) * 0.5;
  const Pack c = times_coth(y);
  return (c + y) / fma(from_bits(power_bits), c - y, c + y);
}

}  // namespace braid::codegen::math
