#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstdint>
#include <optional>
#include <source_location>
#include <string>

#include <fmt/format.h>

namespace braid::ir {

struct Division;
struct Expression;

/// The integers from `least` to `most`, both included.
struct Range {
  int64_t least;
  int64_t most;

  bool contains(int64_t value) const { return least <= value && value <= most; }
};

/// An integer that may differ from call to call: a constant, or an expression in the symbols of
/// one plan. Equal polynomials have one spelling, so `2 * (n + 1) - n` is the same as `n + 2`.
///
/// A size does not convert to a number, and a comparison of sizes does not convert to a bool. Each
/// reader says what it needs:
///
///   - the truth, for a decision that bears on the result: `guard(a < b)`, or `fixed()`. The plan
///     then serves only the calls for which the answer is the same.
///   - leave to optimise: `same(a, b)`, `surely(a < b)` or `can_assume(a < b)`. These may say no
///     when the comparison holds.
///   - an estimate, for a decision that bears only on speed: `typical()`.
///
/// Arithmetic that overflows throws Unsupported.
class Size {
 public:
  Size() = default;
  Size(std::integral auto constant)  // NOLINT(google-explicit-constructor)
      : constant_(static_cast<int64_t>(constant)) {}

  bool is_constant() const { return expression_ == nullptr; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(constant_) : std::nullopt;
  }

  /// The number, for code that cannot do without. Any other value then needs a plan of its own.
  int64_t fixed(std::source_location where = std::source_location::current()) const;
  /// The constant 0 or 1 if the size is that now, and otherwise itself, guarded to be neither.
  Size settled(std::source_location where = std::source_location::current()) const;

  /// The value in the middle of the plan's size classes. It does not depend on which call made the
  /// plan, so neither does a decision that is taken from it.
  int64_t typical() const;
  /// `typical` before rounding. A remainder counts as its mean.
  double mean() const;
  /// Bounds that hold for every call that the plan serves.
  Range range() const;
  /// The value in the call that is being planned, with no guard. Only for messages and verifiers.
  int64_t at_hand() const;

  // The size is `offset() + scale() * expression()`, and a constant has a scale of 0.
  int64_t offset() const { return constant_; }
  int64_t scale() const { return scale_; }
  const Expression* expression() const { return expression_; }
  /// For a Fingerprint. Only that of a constant means the same in another plan.
  std::array<int64_t, 3> identity() const {
    return {constant_, scale_, std::bit_cast<intptr_t>(expression_)};
  }

  friend Size operator+(const Size& a, const Size& b) { return add(a, b); }
  friend Size operator-(const Size& a, const Size& b) { return subtract(a, b); }
  friend Size operator-(const Size& a) { return multiply(a, -1); }
  friend Size operator*(const Size& a, const Size& b) { return multiply(a, b); }
  /// Rounds down, as Python's `//`.
  friend Size operator/(const Size& a, const Size& b) { return floor_divide(a, b); }
  /// Has the divisor's sign, as Python's `%`.
  friend Size operator%(const Size& a, const Size& b) { return a - a / b * b; }
  Size& operator+=(const Size& other) { return *this = *this + other; }
  Size& operator-=(const Size& other) { return *this = *this - other; }
  Size& operator*=(const Size& other) { return *this = *this * other; }
  Size& operator/=(const Size& other) { return *this = *this / other; }

  friend Size ceil_div(const Size& a, const Size& b) { return (a + b - 1) / b; }
  friend Size round_up(const Size& a, const Size& unit) { return ceil_div(a, unit) * unit; }
  friend Size round_down(const Size& a, const Size& unit) { return a / unit * unit; }

 private:
  friend class Symbols;
  friend Division divide_terms(const Size& dividend, const Size& divisor);

  Size(int64_t constant, int64_t scale, Expression* expression);

  static Size add(const Size& a, const Size& b);
  static Size subtract(const Size& a, const Size& b);
  static Size multiply(const Size& a, const Size& b);
  static Size floor_divide(const Size& a, const Size& b);

  int64_t constant_ = 0;
  int64_t scale_ = 0;
  Expression* expression_ = nullptr;
};

/// Whether the two are one expression, and so equal in every call.
inline bool same(const Size& a, const Size& b) {
  return a.offset() == b.offset() && a.scale() == b.scale() && a.expression() == b.expression();
}

/// A comparison of two sizes that nobody has asked for the answer to yet.
struct [[nodiscard]] Condition {
  enum class Relation : uint8_t { Equal, NotEqual, Less, LessOrEqual };

  Size left;
  Relation relation;
  Size right;

  Condition operator!() const;
};

inline Condition operator==(const Size& a, const Size& b) {
  return {a, Condition::Relation::Equal, b};
}
inline Condition operator!=(const Size& a, const Size& b) {
  return {a, Condition::Relation::NotEqual, b};
}
inline Condition operator<(const Size& a, const Size& b) {
  return {a, Condition::Relation::Less, b};
}
inline Condition operator<=(const Size& a, const Size& b) {
  return {a, Condition::Relation::LessOrEqual, b};
}
inline Condition operator>(const Size& a, const Size& b) { return b < a; }
inline Condition operator>=(const Size& a, const Size& b) { return b <= a; }

/// Whether the condition holds now. The plan will serve only the calls that give the same answer.
bool guard(const Condition& condition,
           std::source_location where = std::source_location::current());

/// Whether the condition can be proved for every call that the plan serves. It adds no guard.
bool surely(const Condition& condition);

/// Whether the condition holds at typical sizes and now, in which case it is guarded. So a plan is
/// not split for the sake of an optimisation that only a lucky size allows.
bool can_assume(const Condition& condition,
                std::source_location where = std::source_location::current());

// These guard which operand they return.
Size min(const Size& a, const Size& b,
         std::source_location where = std::source_location::current());
Size max(const Size& a, const Size& b,
         std::source_location where = std::source_location::current());
Size abs(const Size& a, std::source_location where = std::source_location::current());

/// `dividend` is `quotient * divisor + remainder`, whatever the symbols are.
struct Division {
  Size quotient;
  Size remainder;
};

/// Divides one polynomial by another, which is positive. For constants this is C's `/` and `%`.
/// Otherwise the remainder is whatever the divisor leaves of the terms, and may exceed it.
Division divide_terms(const Size& dividend, const Size& divisor);

/// The quotient, if `divisor` is a factor of `dividend` in every call.
std::optional<Size> exact_quotient(const Size& dividend, const Size& divisor);

/// Such as `64*n + 3`.
std::string to_string(const Size& size);

}  // namespace braid::ir

template <>
struct fmt::formatter<braid::ir::Size> : formatter<string_view> {
  void set_debug_format(bool /*quotes*/ = true) {}  // or a shape would print as ["2", "n"]

  auto format(const braid::ir::Size& size, format_context& context) const {
    return formatter<string_view>::format(to_string(size), context);
  }
};
