#include <cmath>
#include <numbers>
#include <span>

#include "codegen/instruction_set.h"
#include "codegen/math/coefficients.h"
#include "codegen/math/control.h"
#include "codegen/math/functions.h"

namespace braid::codegen::math {
namespace {

using std::numbers::pi;

/// x - n pi / 2, with pi / 2 in parts. In float64 the first two have 32 bits, so that their
/// products are exact; float32 has no bits to spare and relies on the fused multiply-add.
Pack subtract_quarter_turns(Pack x, Pack n) {
  if (x.width() == 32 && !instruction_set().has_fma) {
    return to_float(subtract_quarter_turns(to_float(x, 64), to_float(n, 64)), 32);
  }
  constexpr std::array kFloat32Parts = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50};
  constexpr std::array kFloat64Parts = {0x1.921fb544p0, 0x1.0b4611a6p-34, 0x1.3198a2e037073p-69,
                                        0x1.129024e088a68p-123};
  for (const double part : x.by_width<std::span<const double>>(kFloat32Parts, kFloat64Parts))
    x = fma(n, -part, x);
  return x;
}

/// Beyond this, those parts are too few, or their products round.
Pack is_huge(Pack a) { return a > a.by_width(0x1p15, instruction_set().has_fma ? 0x1p40 : 0x1p20); }

/// The n and r of a moderate a = n pi / 2 + r, where |r| <= pi / 4. Only n's low bits are right.
Packs reduce(Pack a) {
  const double rounder = std::ldexp(1.5, a.mantissa_bits());
  const Pack sum = fma(a, 2 / pi, rounder);
  return {bits(sum), subtract_quarter_turns(a, sum - rounder)};
}

/// The same for any float32, after Payne and Hanek: whole turns are dropped from each exact piece
/// of a / (pi / 2) before it is added.
Packs reduce_huge(Pack a) {
  const Pack wide = to_float(a, 64);
  Pack fraction = constant_like(wide, 0);
  Pack n = fraction;
  for (const double piece : kTwoOverPi) {
    const Pack product = wide * piece;
    fraction = fraction + fma(round(product * 0.25), -4, product);
    n = n + round(fraction);
    fraction = fraction - round(fraction);
  }
  return {to_integer(select(is_nan(n), 0, n), 32), to_float(fraction * (pi / 2), 32)};
}

/// `usual`, except in the lanes where `a` is huge.
Packs unless_huge(Pack a, const Packs& usual, llvm::function_ref<Packs()> for_huge) {
  return rarely(is_huge(a), usual, [&] {
    Packs mixed = for_huge();
    for (size_t i = 0; i < mixed.size(); ++i) mixed[i] = select(is_huge(a), mixed[i], usual[i]);
    return mixed;
  });
}

/// Float64 reaches far enough for any phase or position that a model computes.
Packs reduce_in_float64(Pack a) {
  const Pack wide = to_float(a, 64);
  const Packs reduced = reduce(wide);
  const Packs narrow{to_integer(reduced[0], 32), to_float(reduced[1], 32)};
  return unless_huge(wide, narrow, [&] {
    return lane_by_lane({a}, narrow, [](const Packs& lane) { return reduce_huge(lane[0]); });
  });
}

Pack odd_series(const Polynomial& polynomial, Pack x, Pack square) {
  return fma(polynomial(square), square * x, x);
}

/// sin(n pi / 2 + r)
Pack sin_in_quadrant(Pack n, Pack r) {
  const Pack square = r * r;
  const Pack is_odd = (n << (n.width() - 1)) < 0;
  const Pack y = select(is_odd, fma(kCos(square), square, 1), odd_series(kSin, r, square));
  return times_sign(y, from_bits(n << (n.width() - 2)));
}

Pack cos_in_quadrant(Pack n, Pack r) { return sin_in_quadrant(n + 1, r); }
Pack tan_in_quadrant(Pack n, Pack r) { return sin_in_quadrant(n, r) / cos_in_quadrant(n, r); }

/// A function of a >= 0, given its formula in the reduced argument.
Pack periodic(Pack a, const char* libm_name, Pack (*formula)(Pack n, Pack r)) {
  Packs reduced = reduce(a);
  if (a.width() == 64) {
    const Pack usual = formula(reduced[0], reduced[1]);
    return unless_huge(a, {usual}, [&] { return Packs{call_libm(libm_name, {a})}; })[0];
  }
  reduced = unless_huge(a, reduced, [&] { return reduce_in_float64(a); });
  return formula(reduced[0], reduced[1]);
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

Pack sin(Pack x) { return times_sign(periodic(abs(x), "sin", sin_in_quadrant), x); }
Pack cos(Pack x) { return periodic(abs(x), "cos", cos_in_quadrant); }
Pack tan(Pack x) { return times_sign(periodic(abs(x), "tan", tan_in_quadrant), x); }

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
