#pragma once

#include <bit>
#include <cstdint>
#include <optional>

namespace braid::ops {

/// In lowest terms, with a positive denominator.
struct Fraction {
  int64_t numerator;
  int64_t denominator;

  /// Whether a float holds it without rounding.
  bool is_binary() const { return std::has_single_bit(static_cast<uint64_t>(denominator)); }
};

/// The simple fraction that rounds to `number`, if there is one: 1/3 for 0.333..., 11/10 for 1.1.
/// Sizes can be multiplied by a fraction, and cannot by a float.
std::optional<Fraction> as_fraction(double number);

}  // namespace braid::ops
