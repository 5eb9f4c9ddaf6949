#include "ir/sizes/size.h"

#include <algorithm>
#include <cmath>

#include <fmt/ranges.h>

#include "ir/sizes/symbols.h"
#include "support/error.h"

namespace braid::ir {
namespace {

Symbols& symbols_of(const Size& a, const Size& b) {
  return *(a.is_constant() ? b : a).expression()->symbols;
}

std::string factor_to_string(const Size& size) {
  const std::string text = to_string(size);
  return text.find_first_of(" *") == std::string::npos ? text : fmt::format("({})", text);
}

std::string to_string(const Atom& atom) {
  if (atom.symbol != Atom::kQuotient) return atom.name;
  return fmt::format("({}//{})", factor_to_string(atom.dividend), factor_to_string(atom.divisor));
}

}  // namespace

Size::Size(int64_t constant, int64_t scale, Expression* expression)
    : constant_(constant), scale_(scale), expression_(scale != 0 ? expression : nullptr) {
  if (scale != 0) range();  // throws if some call that the plan serves would overflow
}

int64_t Size::fixed(std::source_location where) const {
  guard(*this == at_hand(), where);
  return at_hand();
}

Size Size::settled(std::source_location where) const {
  if (is_constant() || guard(*this > 1, where)) return *this;
  return guard(*this >= 0, where) ? Size(fixed(where)) : *this;
}

int64_t Size::typical() const {
  if (is_constant()) return constant_;
  const Range bounds = range();
  return std::clamp<int64_t>(std::llround(mean()), bounds.least, bounds.most);
}

double Size::mean() const {
  if (is_constant()) return static_cast<double>(constant_);
  const auto [least, most] = expression_->range;
  const double mean =
      std::clamp(expression_->mean, static_cast<double>(least), static_cast<double>(most));
  return static_cast<double>(constant_) + static_cast<double>(scale_) * mean;
}

Range Size::range() const {
  if (is_constant()) return {constant_, constant_};
  const int64_t first = checked_sum(constant_, checked_product(scale_, expression_->range.least));
  const int64_t last = checked_sum(constant_, checked_product(scale_, expression_->range.most));
  return scale_ > 0 ? Range{first, last} : Range{last, first};
}

int64_t Size::at_hand() const {
  return is_constant() ? constant_ : constant_ + scale_ * expression_->at_hand;
}

Size Size::add(const Size& a, const Size& b) {
  if (!a.is_constant() && !b.is_constant() && a.expression_ != b.expression_) {
    return symbols_of(a, b).apply(Symbols::Operation::Add, a, b);
  }
  return {checked_sum(a.constant_, b.constant_), checked_sum(a.scale_, b.scale_),
          a.is_constant() ? b.expression_ : a.expression_};
}

Size Size::subtract(const Size& a, const Size& b) { return add(a, multiply(b, -1)); }

Size Size::multiply(const Size& a, const Size& b) {
  if (b.is_constant()) {
    return {checked_product(a.constant_, b.constant_), checked_product(a.scale_, b.constant_),
            a.expression_};
  }
  return a.is_constant() ? multiply(b, a)
                         : symbols_of(a, b).apply(Symbols::Operation::Multiply, a, b);
}

Size Size::floor_divide(const Size& a, const Size& b) {
  if (guard(b < 0)) return floor_divide(-a, -b);
  if (guard(b <= 0)) unsupported("a size is divided by zero");
  if (a.is_constant() && b.is_constant()) return floor_quotient(a.constant_, b.constant_);
  return symbols_of(a, b).apply(Symbols::Operation::Divide, a, b);
}

Size min(const Size& a, const Size& b, std::source_location where) {
  return surely(b <= a) || !guard(a <= b, where) ? b : a;
}

Size max(const Size& a, const Size& b, std::source_location where) {
  return surely(a <= b) || !guard(b <= a, where) ? b : a;
}

Size abs(const Size& a, std::source_location where) { return max(a, -a, where); }

Division divide_terms(const Size& dividend, const Size& divisor) {
  if (dividend.is_constant() && divisor.is_constant()) {
    return {dividend.offset() / divisor.offset(), dividend.offset() % divisor.offset()};
  }
  if (dividend.is_constant()) return {0, dividend};
  if (same(dividend, divisor)) return {1, 0};

  Size quotient;
  if (divisor.is_constant() && dividend.scale() % divisor.offset() == 0) {
    quotient = Size(0, dividend.scale() / divisor.offset(), dividend.expression_);
  } else {
    Polynomial terms = terms_of(dividend);
    quotient = symbols_of(dividend, divisor).intern(take_quotient(terms, terms_of(divisor)));
  }
  Size remainder = dividend - quotient * divisor;
  if (divisor.is_constant()) {
    const int64_t carry = remainder.offset() / divisor.offset();
    quotient += carry;
    remainder -= carry * divisor;
  }
  // As in C, the remainder should have the dividend's sign: n * m - 1 is n - 1 rows and m - 1.
  if (remainder.mean() * dividend.mean() >= 0) return {quotient, remainder};
  const int64_t borrow = dividend.mean() > 0 ? 1 : -1;
  return {quotient - borrow, remainder + borrow * divisor};
}

std::optional<Size> exact_quotient(const Size& dividend, const Size& divisor) {
  if (same(divisor, 0)) return std::nullopt;
  const auto [quotient, remainder] = divide_terms(dividend, divisor);
  return same(remainder, 0) ? std::optional(quotient) : std::nullopt;
}

std::string to_string(const Size& size) {
  return size.is_constant() ? std::to_string(size.offset())
                            : to_string(terms_of(size), *size.expression()->symbols);
}

std::string to_string(const Polynomial& terms, const Symbols& symbols) {
  std::string text;
  for (const auto& [monomial, coefficient] : terms) {
    std::vector<std::string> factors;
    if (std::abs(coefficient) != 1 || monomial.empty()) {
      factors.push_back(std::to_string(std::abs(coefficient)));
    }
    for (auto id = monomial.rbegin(); id != monomial.rend(); ++id) {
      factors.push_back(to_string(symbols.atoms()[*id]));
    }
    const bool negative = coefficient < 0;
    text += text.empty() ? (negative ? "-" : "") : (negative ? " - " : " + ");
    text += fmt::format("{}", fmt::join(factors, "*"));
  }
  return text;
}

}  // namespace braid::ir
