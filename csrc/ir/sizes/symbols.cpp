#include "ir/sizes/symbols.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "support/error.h"

namespace braid::ir {
namespace {

Range sum_of(Range a, Range b) {
  return {checked_sum(a.least, b.least), checked_sum(a.most, b.most)};
}

Range product_of(Range a, Range b) {
  const auto [least, most] =
      std::minmax({checked_product(a.least, b.least), checked_product(a.least, b.most),
                   checked_product(a.most, b.least), checked_product(a.most, b.most)});
  return {least, most};
}

/// The divisor is positive.
Range quotient_of(Range a, Range b) {
  return {std::min(floor_quotient(a.least, b.least), floor_quotient(a.least, b.most)),
          std::max(floor_quotient(a.most, b.least), floor_quotient(a.most, b.most))};
}

/// Rounding down loses half of the divisor less one, on average.
double mean_quotient(const Size& dividend, const Size& divisor) {
  return (dividend.mean() - (divisor.mean() - 1) / 2) / divisor.mean();
}

std::array<int64_t, 7> key_of(int64_t tag, const Size& a, const Size& b) {
  const auto id = [](const Size& size) { return size.is_constant() ? -1 : size.expression()->id; };
  return {id(a), id(b), tag, a.scale(), a.offset(), b.scale(), b.offset()};
}

}  // namespace

Range size_class(int64_t value) {
  if (value < -1) {
    const Range mirrored = size_class(checked_product(value, -1));
    return {-mirrored.most, -mirrored.least};
  }
  if (value <= 1) return {value, value};
  const auto octave = static_cast<int>(std::bit_width(static_cast<uint64_t>(value))) - 1;
  const int64_t least = int64_t{1} << (octave % 2 == 1 ? octave : octave - 1);
  return {least, (least - 1) * 4 + 3};
}

Polynomial terms_of(const Size& size) {
  Polynomial terms;
  if (!size.is_constant()) terms = product_of(size.expression()->terms, {{{}, size.scale()}});
  add_term(terms, {}, size.offset());
  return terms;
}

Range expression_range(const Size& size, Range range) {
  const Range known = size.range();
  const int64_t least = std::max(range.least, known.least) - size.offset();
  const int64_t most = std::min(range.most, known.most) - size.offset();
  const int64_t step = std::abs(size.scale());
  const Range steps{-floor_quotient(-least, step), floor_quotient(most, step)};
  return size.scale() > 0 ? steps : Range{-steps.most, -steps.least};
}

Size Symbols::declare(int64_t value, std::string name, std::source_location where) {
  const Range range = size_class(value);
  const int64_t nearest_zero = value < 0 ? range.most : range.least;
  const double middle = static_cast<double>(nearest_zero) * (range.least == range.most ? 1 : 2);
  const Size symbol = add_atom({count_++, std::move(name)}, value, middle, range);
  guards_.push_back({symbol.expression(), range, true, count_, where});
  return symbol;
}

Size Symbols::simplified(const Size& size) {
  if (const Range range = size.range(); range.least == range.most) return range.least;
  Size sum;
  for (const auto& [monomial, coefficient] : terms_of(size)) {
    Size term = coefficient;
    for (const int32_t id : monomial) {
      const Atom& atom = atoms_[id];
      const Range range = atom.itself.range();
      term *= range.least == range.most ? range.least
              : atom.replacement        ? simplified(*atom.replacement)
                                        : atom.itself;
    }
    sum += term;
  }
  return sum;
}

bool Symbols::found_equalities() {
  results_.clear();  // which may name atoms that now have replacements
  return std::exchange(found_equalities_, false);
}

void Symbols::seal() {
  sealed_ = true;
  interned_.clear();
  results_.clear();
  quotient_atoms_.clear();
}

Size Symbols::apply(Operation operation, const Size& a, const Size& b) {
  invariant(!sealed_, "sizes are computed only while planning");
  const Operands key = key_of(static_cast<int64_t>(operation), a, b);
  if (const auto known = results_.find(key); known != results_.end()) return known->second;

  // The operands' ranges and means say more than the expanded terms do, as guards narrow them.
  Size result;
  switch (operation) {
    case Operation::Add:
      result = intern(sum_of(terms_of(a), terms_of(b)), a.mean() + b.mean());
      narrow(result, sum_of(a.range(), b.range()));
      break;
    case Operation::Multiply:
      result = intern(product_of(terms_of(a), terms_of(b)), a.mean() * b.mean());
      narrow(result, product_of(a.range(), b.range()));
      break;
    case Operation::Divide:
      result = quotient(a, b);
      narrow(result, quotient_of(a.range(), b.range()));
      if (b.is_constant()) narrow(a - result * b, {0, b.offset() - 1});
      break;
  }
  results_.emplace(key, result);
  return result;
}

/// Gives equal quotients one spelling where it can: (n - 1) / 2 + 1 is (n + 1) / 2, and n / 2 / 2
/// is n / 4. The divisor is positive.
Size Symbols::quotient(const Size& dividend, const Size& divisor) {
  if (const auto exact = exact_quotient(dividend, divisor)) return *exact;
  if (const Range range = quotient_of(dividend.range(), divisor.range());
      range.least == range.most) {
    return range.least;
  }
  if (!divisor.is_constant()) return quotient_atom(dividend, divisor);

  int64_t denominator = divisor.offset();
  Polynomial whole;
  Polynomial rest;
  for (const auto& [monomial, coefficient] : terms_of(dividend)) {
    const int64_t times = floor_quotient(coefficient, denominator);
    add_term(whole, monomial, times);
    add_term(rest, monomial, coefficient - times * denominator);
  }
  const int64_t constant = take_constant(rest);
  const int64_t factor = std::gcd(common_factor(rest), denominator);
  for (auto& term : rest) term.second /= factor;
  add_term(rest, {}, constant / factor);
  denominator /= factor;

  const Size numerator = intern(rest);
  if (numerator.is_constant()) return intern(whole);
  for (const auto& [monomial, coefficient] : rest) {
    if (monomial.size() != 1 || coefficient != 1) continue;
    const Atom& inner = atoms_[monomial[0]];
    if (inner.symbol != Atom::kQuotient || !inner.divisor.is_constant()) continue;
    const Size unrounded = inner.dividend + (numerator - inner.itself) * inner.divisor;
    return intern(whole) + unrounded / (inner.divisor * denominator);
  }
  return intern(whole) + quotient_atom(numerator, denominator);
}

Size Symbols::quotient_atom(const Size& dividend, const Size& divisor) {
  const auto [known, is_new] =
      quotient_atoms_.try_emplace(key_of(0, dividend, divisor), atoms_.size());
  if (is_new) {
    add_atom({Atom::kQuotient, {}, dividend, divisor},
             floor_quotient(dividend.at_hand(), divisor.at_hand()),
             mean_quotient(dividend, divisor), quotient_of(dividend.range(), divisor.range()));
  }
  return simplified(atoms_[known->second].itself);
}

Size Symbols::add_atom(Atom atom, int64_t at_hand, double mean, Range range) {
  const Polynomial terms{{{static_cast<int32_t>(atoms_.size())}, 1}};
  Expression& expression = expressions_.emplace_back(
      Expression{this, static_cast<int32_t>(expressions_.size()), terms, at_hand, mean, range});
  interned_.emplace(terms, &expression);
  atom.itself = Size(0, 1, &expression);
  return atoms_.emplace_back(std::move(atom)).itself;
}

Size Symbols::intern(Polynomial terms, std::optional<double> mean) {
  invariant(!sealed_, "sizes are computed only while planning");
  const int64_t constant = take_constant(terms);
  if (terms.empty()) return constant;
  const int64_t scale = common_factor(terms) * (terms.begin()->second < 0 ? -1 : 1);
  for (auto& term : terms) term.second /= scale;
  if (const auto known = interned_.find(terms); known != interned_.end()) {
    return {constant, scale, known->second};
  }

  Expression sum{this, static_cast<int32_t>(expressions_.size()), terms, 0, 0, {0, 0}};
  for (const auto& [monomial, coefficient] : terms) {
    int64_t at_hand = coefficient;
    auto term_mean = static_cast<double>(coefficient);
    Range range{coefficient, coefficient};
    for (const int32_t id : monomial) {
      const Size& atom = atoms_[id].itself;
      range = product_of(range, atom.range());
      at_hand *= atom.at_hand();
      term_mean *= atom.mean();
    }
    sum.range = sum_of(sum.range, range);
    sum.at_hand += at_hand;
    sum.mean += term_mean;
  }
  if (mean) sum.mean = (*mean - static_cast<double>(constant)) / static_cast<double>(scale);
  Expression& expression = expressions_.emplace_back(std::move(sum));
  interned_.emplace(std::move(terms), &expression);
  return {constant, scale, &expression};
}

void Symbols::narrow(const Size& size, Range range) {
  if (!size.is_constant()) size.expression_->range = expression_range(size, range);
}

}  // namespace braid::ir
