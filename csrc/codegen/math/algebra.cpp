#include <cmath>

#include "codegen/instruction_set.h"
#include "codegen/math/control.h"
#include "codegen/math/functions.h"

namespace braid::codegen::math {
namespace {

/// fmod of non-negative float32s by long division in float64, 26 bits a step, where it is exact.
Pack long_division_remainder(Pack a, Pack b) {
  constexpr int64_t kMantissa = (int64_t{1} << 52) - 1;
  const Pack divisor = to_float(b, 64);
  const Pack dividend = select((a < kInfinity) & (b > 0), to_float(a, 64), kNan);
  const auto unfinished = [&](const Packs& rest) { return rest[0] >= divisor; };
  const auto step = [&](const Packs& rest) -> Packs {
    const Pack shifted =
        from_bits((bits(rest[0] * 0x1p-26) & ~kMantissa) | (bits(divisor) & kMantissa));
    const Pack multiple = at_least(divisor, shifted);
    return {select(unfinished(rest), rest[0] - trunc(rest[0] / multiple) * multiple, rest[0])};
  };
  return to_float(repeat_while({dividend}, unfinished, step)[0], 32);
}

Pack remainder_of_any(Pack a, Pack b) {
  return a.width() == 32 ? long_division_remainder(a, b) : call_libm("fmod", {a, b});
}

/// While the quotient's whole part fits the mantissa, one fused multiply-add is exact.
Pack remainder_of_magnitudes(Pack a, Pack b) {
  if (!instruction_set().has_fma) return remainder_of_any(a, b);
  const Pack quotient = trunc(a / b);
  const Pack rest = fma(-quotient, b, a);  // negative if the division rounded up to a whole number
  const Pack usual = select(a < b, a, select(rest < 0, rest + b, rest));
  const Pack fits = quotient < std::ldexp(1, a.mantissa_bits());
  return rarely(~fits, {usual}, [&] { return Packs{remainder_of_any(a, b)}; })[0];
}

}  // namespace

// The logarithm needs more bits than the result has.
Pack pow(Pack x, Pack y) {
  if (x.width() == 64 && !instruction_set().has_fma) return call_libm("pow", {x, y});
  const Pack magnitude = x.width() == 64
                             ? exp(Sum{y, constant_like(y, 0)} * precise_log(abs(x)))
                             : to_float(exp2(to_float(y, 64) * log2(to_float(abs(x), 64))), 32);
  const Pack is_whole = trunc(y) == y;
  const Pack is_odd = is_whole & (trunc(y * 0.5) != y * 0.5);
  const Pack is_complex = (x < 0) & (x > -kInfinity) & ~is_whole;
  const Pack is_one = (y == 0) | (x == 1) | ((x == -1) & (abs(y) == kInfinity));
  return select(is_one, 1,
                select(is_complex, kNan, select(is_odd, copysign(magnitude, x), magnitude)));
}

Pack hypot(Pack x, Pack y) {
  // Powers of two bring the squares into range without rounding.
  const double bound = x.by_width(0x1p50, 0x1p400);
  const double factor = x.by_width(0x1p90, 0x1p700);
  const Pack larger = at_least(abs(x), abs(y));
  const auto scaling = [&](double if_large, double if_small) {
    return select(larger > bound, if_large,
                  select(larger < 1 / bound, if_small, constant_like(x, 1)));
  };
  const Pack a = x * scaling(1 / factor, factor);
  const Pack b = y * scaling(1 / factor, factor);
  const Pack length = sqrt(fma(a, a, b * b)) * scaling(factor, 1 / factor);
  return select((abs(x) == kInfinity) | (abs(y) == kInfinity), kInfinity, length);
}

Pack fmod(Pack x, Pack y) { return copysign(remainder_of_magnitudes(abs(x), abs(y)), x); }

}  // namespace braid::codegen::math
