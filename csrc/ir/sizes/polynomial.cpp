#include "ir/sizes/polynomial.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <numeric>

#include "support/error.h"

namespace braid::ir {

void size_overflows() { unsupported("a tensor's size overflows"); }

int64_t checked_sum(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) size_overflows();
  return sum;
}

int64_t checked_product(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) size_overflows();
  return product;
}

void add_term(Polynomial& sum, const Monomial& monomial, int64_t coefficient) {
  const auto term = sum.try_emplace(monomial, 0).first;
  term->second = checked_sum(term->second, coefficient);
  if (term->second == 0) sum.erase(term);
}

Polynomial sum_of(Polynomial a, const Polynomial& b) {
  for (const auto& [monomial, coefficient] : b) add_term(a, monomial, coefficient);
  return a;
}

Polynomial product_of(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a) {
    for (const auto& [right, right_coefficient] : b) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both), std::greater());
      add_term(product, both, checked_product(left_coefficient, right_coefficient));
    }
  }
  return product;
}

Polynomial take_quotient(Polynomial& dividend, const Polynomial& divisor) {
  const auto& [lead, lead_coefficient] = *divisor.begin();
  Polynomial quotient;
  for (auto term = dividend.begin(); term != dividend.end();) {
    const auto [monomial, coefficient] = *term;
    if (coefficient % lead_coefficient == 0 &&
        std::ranges::includes(monomial, lead, std::greater())) {
      Monomial rest;
      std::ranges::set_difference(monomial, lead, std::back_inserter(rest), std::greater());
      add_term(quotient, rest, coefficient / lead_coefficient);
      // This cancels the term, and changes only those after it.
      const Polynomial taken = product_of({{rest, -coefficient / lead_coefficient}}, divisor);
      dividend = sum_of(std::move(dividend), taken);
    }
    term = dividend.upper_bound(monomial);
  }
  return quotient;
}

int64_t take_constant(Polynomial& polynomial) {
  const auto constant = polynomial.extract(Monomial());
  return constant.empty() ? 0 : constant.mapped();
}

int64_t common_factor(const Polynomial& polynomial) {
  int64_t factor = 0;
  for (const auto& term : polynomial) factor = std::gcd(factor, term.second);
  return factor;
}

}  // namespace braid::ir
