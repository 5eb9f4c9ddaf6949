#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace braid::ir {

/// A product of atoms, by their numbers in descending order. The empty one is 1.
using Monomial = std::vector<int32_t>;

/// Higher degrees come first. Multiplying two monomials by a third keeps their order, which is what
/// long division needs.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : a > b;
  }
};

/// The nonzero integer coefficient of each monomial.
using Polynomial = std::map<Monomial, int64_t, LeadingFirst>;

// These throw Unsupported on overflow.
int64_t checked_sum(int64_t a, int64_t b);
int64_t checked_product(int64_t a, int64_t b);
[[noreturn]] void size_overflows();

/// Rounds down. The divisor is positive.
constexpr int64_t floor_quotient(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

void add_term(Polynomial& sum, const Monomial& monomial, int64_t coefficient);
Polynomial sum_of(Polynomial a, const Polynomial& b);
Polynomial product_of(const Polynomial& a, const Polynomial& b);

/// Removes from `dividend` the multiples of `divisor` that long division finds, and returns their
/// quotient.
Polynomial take_quotient(Polynomial& dividend, const Polynomial& divisor);

/// Removes the constant term and returns it.
int64_t take_constant(Polynomial& polynomial);

/// The greatest common divisor of the coefficients; 0 if there are none.
int64_t common_factor(const Polynomial& polynomial);

}  // namespace braid::ir
