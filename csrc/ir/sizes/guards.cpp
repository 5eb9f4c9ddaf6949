// Answers questions about sizes, and records what a call must meet to get the same answers.

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "ir/sizes/symbols.h"
#include "support/error.h"

namespace braid::ir {
namespace {

using Relation = Condition::Relation;

constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

/// The answer, if it is the same for all numbers in the two ranges.
std::optional<bool> compare(Range left, Relation relation, Range right) {
  const auto answer = [](bool always, bool never) {
    return always || never ? std::optional(always) : std::nullopt;
  };
  const bool apart = left.most < right.least || right.most < left.least;
  const bool equal = left.least == right.most && left.most == right.least;
  switch (relation) {
    case Relation::Equal: return answer(equal, apart);
    case Relation::NotEqual: return answer(apart, equal);
    case Relation::Less: return answer(left.most < right.least, right.most <= left.least);
    case Relation::LessOrEqual: return answer(left.most <= right.least, right.most < left.least);
  }
  broken_invariant("an unknown relation");
}

bool compare(int64_t left, Relation relation, int64_t right) {
  switch (relation) {
    case Relation::Equal: return left == right;
    case Relation::NotEqual: return left != right;
    case Relation::Less: return left < right;
    case Relation::LessOrEqual: return left <= right;
  }
  broken_invariant("an unknown relation");
}

bool is_known_nonzero(const Size& size) {
  if (size.offset() % size.scale() != 0) return true;
  return std::ranges::count(size.expression()->excluded, -size.offset() / size.scale()) > 0;
}

/// The answer, if it is the same for every call that the plan serves so far.
std::optional<bool> prove(const Condition& condition) {
  const auto& [left, relation, right] = condition;
  if (left.is_constant() && right.is_constant()) {
    return compare(left.offset(), relation, right.offset());
  }
  if (const auto answer = compare(left.range(), relation, right.range())) return answer;
  const Size slack = right - left;
  if (const auto answer = compare(Range{0, 0}, relation, slack.range())) return answer;
  const bool is_equality = relation == Relation::Equal || relation == Relation::NotEqual;
  if (is_equality && is_known_nonzero(slack)) return relation == Relation::NotEqual;
  return std::nullopt;
}

}  // namespace

Condition Condition::operator!() const {
  switch (relation) {
    case Relation::Equal: return left != right;
    case Relation::NotEqual: return left == right;
    case Relation::Less: return right <= left;
    case Relation::LessOrEqual: return right < left;
  }
  broken_invariant("an unknown relation");
}

bool surely(const Condition& condition) { return prove(condition) == true; }

bool can_assume(const Condition& condition, std::source_location where) {
  if (const auto answer = prove(condition)) return *answer;
  return compare(0, condition.relation, (condition.right - condition.left).typical()) &&
         guard(condition, where);
}

bool guard(const Condition& condition, std::source_location where) {
  if (const auto answer = prove(condition)) return *answer;
  const bool holds =
      compare(condition.left.at_hand(), condition.relation, condition.right.at_hand());
  const auto [left, relation, right] = holds ? condition : !condition;
  const Size slack = right - left;
  Symbols& symbols = *slack.expression()->symbols;
  invariant(!symbols.sealed_, "sizes are compared only while planning");
  switch (relation) {
    case Relation::Equal:
      symbols.learn_from(slack, where);
      symbols.require(slack, {0, 0}, where);
      break;
    case Relation::NotEqual: symbols.require_nonzero(slack, where); break;
    case Relation::Less: symbols.require(slack, {1, kUnbounded}, where); break;
    case Relation::LessOrEqual: symbols.require(slack, {0, kUnbounded}, where); break;
  }
  return holds;
}

void Symbols::require(const Size& size, Range range, std::source_location where) {
  narrow(size, range);
  guards_.push_back({size.expression(), size.expression()->range, true, count_, where});
}

void Symbols::require_nonzero(const Size& size, std::source_location where) {
  if (size.range().least == 0) return require(size, {1, kUnbounded}, where);
  if (size.range().most == 0) return require(size, {-kUnbounded, -1}, where);
  const int64_t root = -size.offset() / size.scale();
  size.expression_->excluded.push_back(root);
  guards_.push_back({size.expression(), {root, root}, false, count_, where});
}

/// An equality that cannot be solved, such as h*w == 49*(h//7)*(w//7) from a reshape, most often
/// says that its divisions are exact.
void Symbols::learn_from(const Size& zero, std::source_location where) {
  const Size simple = simplified(zero);
  if (simple.is_constant() || solve(simple)) return;
  for (const auto& term : simple.expression()->terms) {
    for (const int32_t id : term.first) {
      const Atom& atom = atoms_[id];
      if (atom.symbol != Atom::kQuotient || atom.replacement) continue;
      const Size rest = atom.dividend - atom.itself * atom.divisor;
      // A quotient that nothing multiplies is an extent in its own right, as after a convolution.
      const bool is_multiplied_back = atom.divisor.is_constant()
                                          ? term.second % atom.divisor.offset() == 0
                                          : term.first.size() > 1;
      if (!is_multiplied_back || prove(rest == 0)) continue;
      if (rest.at_hand() != 0) {
        require_nonzero(rest, where);
        continue;
      }
      if (const Size known = simplified(rest); !known.is_constant()) solve(known);
      require(rest, {0, 0}, where);
    }
  }
}

/// Gives a replacement to one atom that stands alone in the equation. A sum is replaced by its
/// parts, and never a part by a difference, so that typical sizes stay positive.
bool Symbols::solve(const Size& zero) {
  const Polynomial& terms = zero.expression()->terms;
  const Size equation(zero.offset() / zero.scale(), 1, zero.expression_);
  for (const auto& term : terms) {
    const int64_t sign = term.second;
    if (term.first.size() != 1 || std::abs(sign) != 1) continue;
    const int32_t id = term.first[0];
    const bool stands_alone = std::ranges::all_of(terms, [&](const auto& other) {
      return &other == &term ||
             (other.second * sign < 0 && std::ranges::count(other.first, id) == 0);
    });
    if (!stands_alone) continue;
    Atom& atom = atoms_[id];
    atom.replacement = atom.itself - equation * sign;
    found_equalities_ = true;
    return true;
  }
  return false;
}

std::string to_string(const Guard& guard) {
  const std::string expression = to_string(guard.expression->terms, *guard.expression->symbols);
  const auto [least, most] = guard.range;
  if (least == most) return fmt::format("{} {} {}", expression, guard.inside ? "==" : "!=", least);
  return fmt::format("{} <= {} <= {}", least, expression, most);
}

}  // namespace braid::ir
