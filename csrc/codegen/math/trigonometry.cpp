#include <cmath>
#include <numbers>

#include "codegen/instruction_set.h"
#include "codegen/math/coefficients.h"
#include "codegen/math/control.h"
#include "codegen/math/functions.h"

namespace braid::codegen::math {
namespace {

using std::numbers::pi;

/// x - n pi, with pi in three parts. In float64 the first two have 32 bits, so that their products
/// are exact; float32 has no bits to spare and relies on the fused multiply-add.
Pack subtract_pi(Pack x, Pack n) {
  if (x.width() == 32 && !instruction_set().has_fma) {
    return to_float(subtract_pi(to_float(x, 64), to_float(n, 64)), 32);
  }
  using Parts = std::array<double, 3>;
  for (const double part :
       x.by_width(Parts{0x1.921fb6p1, -0x1.777a5cp-24, -0x1.ee59dap-49},
                  Parts{0x1.921fb544p1, 0x1.0b4611a6p-33, 0x1.3198a2e037073p-68})) {
    x = fma(n, -part, x);
  }
  return x;
}

/// The angle within pi / 2 of zero that has the sine of a + phase pi, for a moderate a.
Pack reduce(Pack a, double phase) {
  const double rounder = std::ldexp(1.5, a.mantissa_bits());
  const double inverse = std::numbers::inv_pi;
  const Pack sum = phase == 0 ? fma(a, inverse, rounder) : fma(a, inverse, phase) + rounder;
  const Pack n = sum - rounder;
  const Pack sign_if_odd = bits(sum) << (a.width() - 1);
  return from_bits(bits(subtract_pi(a, phase == 0 ? n : n - phase)) ^ sign_if_odd);
}

/// The same for any float32, after Payne and Hanek: whole half turns are dropped from each exact
/// piece of a / pi as it is added.
Pack reduce_huge(Pack a, double phase) {
  const Pack wide = to_float(a, 64);
  Pack fraction = constant_like(wide, phase);
  Pack half_turns = constant_like(wide, 0);
  for (const double piece : kInversePi) {
    const Pack product = wide * piece;
    fraction = fraction + fma(round(product * 0.5), -2, product);
    half_turns = half_turns + round(fraction);
    fraction = fraction - round(fraction);
  }
  const Pack is_even = round(half_turns * 0.5) == half_turns * 0.5;
  return to_float(select(is_even, fraction, -fraction) * pi, 32);
}

Pack odd_series(const Polynomial& polynomial, Pack x, Pack square) {
  return fma(polynomial(square), square * x, x);
}

/// sin(a + phase pi) for a >= 0, where `phase` is 0 or 1/2.
Pack shifted_sin(Pack a, double phase) {
  const Pack is_huge = a > a.by_width(0x1p15, 0x1p20);
  const auto near_zero = [](Pack r) { return odd_series(kSin, r, r * r); };
  const auto unless_huge = [&](Pack usual, auto for_huge) {
    return rarely(is_huge, {usual}, [&] { return Packs{select(is_huge, for_huge(), usual)}; })[0];
  };
  if (a.width() == 64) {
    return unless_huge(near_zero(reduce(a, phase)),
                       [&] { return call_libm(phase == 0 ? "sin" : "cos", {a}); });
  }
  return near_zero(unless_huge(reduce(a, phase), [&] {
    return lane_by_lane({a}, [&](const Packs& lane) { return reduce_huge(lane[0], phase); });
  }));
}

/// multiple * pi + y, with the part of pi that the precision drops added back.
Pack add_pi(double multiple, Pack y) {
  const double dropped = y.by_width(pi - static_cast<float>(pi), 0x1.1a62633145c07p-53);
  return y + multiple * dropped + multiple * pi;
}

/// asin(a) up to 1/2. Beyond, acos(a) / 2, which is asin(sqrt((1 - a) / 2)).
Pack folded_asin(Pack a) {
  const Pack is_folded = a > 0.5;
  const Pack square = select(is_folded, fma(a, -0.5, 0.5), a * a);
  return odd_series(kAsin, select(is_folded, sqrt(square), a), square);
}

/// The angle of a point in the first quadrant.
Pack angle_of(Pack rise, Pack run) {
  const Pack is_steep = rise > run;
  const Pack slope = select(is_steep, run, rise) / select(is_steep, rise, run);
  const Pack angle = odd_series(kAtan, slope, slope * slope);
  return select(is_steep, add_pi(0.5, -angle), angle);
}

}  // namespace

Pack sin(Pack x) { return from_bits(bits(shifted_sin(abs(x), 0)) ^ bits(copysign(0, x))); }
Pack cos(Pack x) { return shifted_sin(abs(x), 0.5); }
Pack tan(Pack x) { return sin(x) / cos(x); }

Pack asin(Pack x) {
  const Pack folded = folded_asin(abs(x));
  return copysign(select(abs(x) > 0.5, add_pi(0.5, -2 * folded), folded), x);
}

Pack acos(Pack x) {
  const Pack folded = folded_asin(abs(x));
  const Pack near_ends = select(x < 0, add_pi(1, -2 * folded), 2 * folded);
  return select(abs(x) > 0.5, near_ends, add_pi(0.5, -copysign(folded, x)));
}

Pack atan(Pack x) { return copysign(angle_of(abs(x), constant_like(x, 1)), x); }

Pack atan2(Pack y, Pack x) {
  // Two zeros and two infinities have no slope, but C gives them an angle.
  const Pack diagonal = select(y == 0, 0, constant_like(y, pi / 4));
  const Pack angle = select(abs(y) == abs(x), diagonal, angle_of(abs(y), abs(x)));
  return copysign(select(sign_bit(x), add_pi(1, -angle), angle), y);
}

}  // namespace braid::codegen::math
