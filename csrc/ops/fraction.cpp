#include "ops/fraction.h"

#include <cmath>

namespace braid::ops {

std::optional<Fraction> as_fraction(double number) {
  // Three decimal places, or ten binary ones. With a size below 2^31, every product is below 2^61.
  constexpr int64_t kLargestDenominator = 1024;
  constexpr double kLargestNumber = 0x1p20;
  if (!(std::abs(number) <= kLargestNumber)) return std::nullopt;
  for (int64_t denominator = 1; denominator <= kLargestDenominator; ++denominator) {
    const double numerator = std::round(number * static_cast<double>(denominator));
    if (numerator / static_cast<double>(denominator) == number)
      return Fraction{static_cast<int64_t>(numerator), denominator};
  }
  return std::nullopt;
}

}  // namespace braid::ops
