#include "ir/sizes/binding.h"

#include <algorithm>

#include "support/error.h"

namespace braid::ir {

Binding::Binding(const Symbols& symbols) : symbols_(&symbols), known_(symbols.expression_count()) {
  for (const Atom& atom : symbols.atoms()) {
    if (atom.symbol != Atom::kQuotient) symbol_values_.push_back(atom.itself.at_hand());
  }
}

bool Binding::bind(std::span<const int64_t> values) {
  symbol_values_.assign(values.begin(), values.end());
  guards_passed_ = 0;
  failed_ = nullptr;
  ++generation_;
  return symbols_ == nullptr || check_guards();
}

bool Binding::bind_next(int64_t value) {
  symbol_values_.push_back(value);
  return check_guards();
}

/// In this order nothing overflows or divides by zero: planning showed that of each expression,
/// from the guards that came before it.
bool Binding::check_guards() {
  const std::vector<Guard>& guards = symbols_->guards();
  for (; guards_passed_ < guards.size(); ++guards_passed_) {
    const Guard& guard = guards[guards_passed_];
    if (guard.symbols > std::ssize(symbol_values_)) break;
    if (guard.range.contains(value_of(*guard.expression)) == guard.inside) continue;
    failed_ = &guard;
    return false;
  }
  return true;
}

int64_t Binding::numel(std::span<const Size> shape) const {
  int64_t count = 1;
  for (const Size& extent : shape) count *= std::max<int64_t>((*this)[extent], 0);
  return count;
}

int64_t Binding::evaluate(const Expression& expression) const {
  int64_t sum = 0;
  for (const auto& [monomial, coefficient] : expression.terms) {
    int64_t term = coefficient;
    for (const int32_t id : monomial) {
      const Atom& atom = symbols_->atoms()[id];
      const Expression& factor = *atom.itself.expression();
      term *= &factor == &expression ? evaluate(atom) : value_of(factor);
    }
    sum += term;
  }
  known_[expression.id] = {sum, generation_};
  return sum;
}

int64_t Binding::evaluate(const Atom& atom) const {
  if (atom.symbol != Atom::kQuotient) return symbol_values_[atom.symbol];
  return floor_quotient((*this)[atom.dividend], (*this)[atom.divisor]);
}

}  // namespace braid::ir
