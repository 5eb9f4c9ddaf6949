#include <cmath>
#include <numbers>

#include "codegen/math/coefficients.h"
#include "codegen/math/control.h"
#include "codegen/math/functions.h"

namespace braid::codegen::math {
namespace {

using std::numbers::ln2;

/// Beyond this, x^2 + 1 and x^2 - 1 round to x^2.
constexpr double kHuge = 0x1p28;

/// The n and m of a positive, normal x = 2^n m, where m is within a factor of sqrt(2) of 1.
Packs split_normal(Pack x) {
  const Pack least = bits(constant_like(x, std::numbers::sqrt2 / 2));
  const Pack offset = bits(x) - least;
  const Pack fraction = offset & ((int64_t{1} << x.mantissa_bits()) - 1);
  // AVX2 converts only 32-bit integers, so take the word that holds the exponent.
  const Pack top_word = to_integer(shift_in_zeros(offset, x.width() - 32), 32);
  return {to_float(top_word >> x.by_width(23, 20), x.width()), from_bits(fraction + least)};
}

/// The same for any x. Where the logarithm is infinite or NaN, so is n.
Packs split(Pack x) {
  const double least_normal = std::ldexp(1, 1 - x.exponent_bias());
  const Pack is_tiny = x < least_normal;
  return rarely(is_tiny | ~(x < kInfinity), split_normal(x), [&]() -> Packs {
    const Packs scaled = split_normal(select(is_tiny, x * 0x1p64, x));
    const Pack n = select(is_tiny, scaled[0] - 64, scaled[0]);
    const Pack special = select(x == 0, -kInfinity, select(x < 0, kNan, x));
    return {select((x > 0) & (x < kInfinity), n, special), scaled[1]};
  });
}

/// log(x) = n ln(2) + rest
struct Logarithm {
  Pack n;
  Pack rest;
};

Logarithm logarithm(Pack x) {
  const Packs parts = split(x);
  // m = (1 + s) / (1 - s), and 2 s = f - s f keeps the rounding of s out of the leading term.
  const Pack f = parts[1] - 1;
  const Pack s = f / (parts[1] + 1);
  const Pack square = s * s;
  return {parts[0], fma(s, fma(kLog(square), square, -f), f)};
}

}  // namespace

Pack log(Pack x) {
  const auto [n, rest] = logarithm(x);
  return fma(n, ln2, rest);
}

// log(m) = 2 s + s^3 (2/3 + 2/5 s^2 + ...), whose first two terms need the extra bits.
Sum precise_log(Pack x) {
  const Packs parts = split(x);
  const Pack f = parts[1] - 1;
  const Sum divisor = exact_sum(2, f);
  const Pack inverse = 1 / divisor.head;
  const Pack quotient = f * inverse;
  const Sum s{quotient, fma(-quotient, divisor.tail, fma(-quotient, divisor.head, f)) * inverse};
  const Sum square = s * s;

  constexpr int kLastPower = 25;  // the next term is below 2^-70 of the first
  Pack series = constant_like(x, 2.0 / kLastPower);
  for (int power = kLastPower - 2; power > 3; power -= 2)
    series = fma(series, square.head, 2.0 / power);
  Sum factor = exact_sum(2.0 / 3, series * square.head);
  factor.tail = factor.tail + 0x1.5555555555555p-55;  // what 2.0 / 3 lacks
  const Sum cubic = square * s * factor;

  const Sum of_m = exact_sum(2 * s.head, cubic.head);
  const auto [head, tail] = exact_sum(parts[0] * kLn2Head, of_m.head);
  return {head, fma(parts[0], kLn2Tail, tail + of_m.tail + fma(s.tail, 2, cubic.tail))};
}

Pack log2(Pack x) {
  const auto [n, rest] = logarithm(x);
  return fma(rest, std::numbers::log2e, n);
}

// log10(2) comes in two parts so that powers of ten give whole numbers.
Pack log10(Pack x) {
  const auto [n, rest] = logarithm(x);
  const double head = x.by_width(0x1.344p-2, 0x1.34413509f6p-2);
  const double tail = x.by_width(4.605038981195214e-6, 3.694239077158931e-13);
  return fma(n, head, fma(n, tail, rest * std::numbers::log10e));
}

Pack log1p(Pack x) {
  const Pack sum = 1 + x;
  const Pack lost = x - (sum - 1);
  const Pack result = log(sum) + select(abs(lost) > 0, lost / sum, 0);
  return select(x == 0, x, result);
}

Pack asinh(Pack x) {
  const Pack a = abs(x);
  const Pack is_huge = a > kHuge;
  const Pack result = log1p(select(is_huge, a - 1, a + a * a / (1 + sqrt(fma(a, a, 1)))));
  return copysign(select(is_huge, result + ln2, result), x);
}

Pack acosh(Pack x) {
  const Pack t = x - 1;
  const Pack is_huge = x > kHuge;
  const Pack result = log1p(select(is_huge, t, t + sqrt(fma(t, t, t + t))));
  return select(x < 1, kNan, select(is_huge, result + ln2, result));
}

Pack atanh(Pack x) {
  const Pack a = abs(x);
  return copysign(0.5 * log1p((a + a) / (1 - a)), x);
}

}  // namespace braid::codegen::math
