#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "ir/sizes/polynomial.h"
#include "ir/sizes/size.h"

namespace braid::ir {

class Symbols;

/// What varies in a size: a polynomial with no constant term and no common factor, whose leading
/// coefficient is positive. All sizes that differ by a scale and an offset share one.
struct Expression {
  Symbols* symbols;
  int32_t id;
  Polynomial terms;
  int64_t at_hand;
  double mean;
  Range range;                    ///< narrowed by each guard, and by what arithmetic implies
  std::vector<int64_t> excluded;  ///< values within the range that a guard rules out
};

/// A variable of the polynomials: a symbol, or a quotient that does not simplify.
struct Atom {
  static constexpr int32_t kQuotient = -1;

  int32_t symbol;  ///< the place among a call's values, or kQuotient
  std::string name;
  Size dividend;
  Size divisor;
  Size itself;
  std::optional<Size> replacement;  ///< something simpler, that a guard says it equals
};

/// What a call must meet for a plan to serve it.
struct Guard {
  const Expression* expression;
  Range range;
  bool inside;      ///< whether the expression must lie in the range, or outside it
  int32_t symbols;  ///< how many had been declared, all of which it may read
  std::source_location where;
};

/// Such as `32 <= n <= 127`.
std::string to_string(const Guard& guard);

/// The values that share a plan with `value`: 0, 1, 2 to 7, 8 to 31, 32 to 127 and so on. So the
/// middle of a class is within a factor of two of all its members, and an extent has five classes
/// up to 511.
Range size_class(int64_t value);

/// The symbols of one plan, the expressions made of them and the guards on those. It outlives all
/// its sizes. Planning changes it, on one thread; a Binding only reads it.
///
/// Planning sees the call's own values only through guards. So every call that meets a plan's
/// guards would have made that same plan, and gets the same bits from it.
class Symbols {
 public:
  Symbols() = default;
  Symbols(const Symbols&) = delete;
  Symbols& operator=(const Symbols&) = delete;

  /// The next of each call's values, which is `value` now. It is guarded to stay in its class.
  Size declare(int64_t value, std::string name,
               std::source_location where = std::source_location::current());

  /// The size, with the equalities that guards have found put in.
  Size simplified(const Size& size);

  /// Whether guards have found equalities since this was last asked. If so, walking the program
  /// again, from `simplified` symbols, gives simpler sizes.
  bool found_equalities();

  /// Ends planning. Arithmetic on the sizes is an error from here on, as threads share them.
  void seal();

  int64_t count() const { return count_; }
  const std::deque<Atom>& atoms() const { return atoms_; }
  const std::vector<Guard>& guards() const { return guards_; }
  size_t expression_count() const { return expressions_.size(); }

 private:
  friend class Size;
  friend bool guard(const Condition& condition, std::source_location where);
  friend Division divide_terms(const Size& dividend, const Size& divisor);

  enum class Operation : uint8_t { Add, Multiply, Divide };
  using Operands = std::array<int64_t, 7>;

  // Arithmetic, in symbols.cpp.
  Size apply(Operation operation, const Size& a, const Size& b);
  Size quotient(const Size& dividend, const Size& divisor);
  Size quotient_atom(const Size& dividend, const Size& divisor);
  Size add_atom(Atom atom, int64_t at_hand, double mean, Range range);
  Size intern(Polynomial terms, std::optional<double> mean = std::nullopt);
  static void narrow(const Size& size, Range range);

  // Guards, in guards.cpp.
  void require(const Size& size, Range range, std::source_location where);
  void require_nonzero(const Size& size, std::source_location where);
  void learn_from(const Size& zero, std::source_location where);
  bool solve(const Size& zero);

  int32_t count_ = 0;
  std::deque<Atom> atoms_;
  std::deque<Expression> expressions_;
  std::vector<Guard> guards_;
  std::map<Polynomial, Expression*> interned_;
  std::map<Operands, Size> results_;
  std::map<Operands, int32_t> quotient_atoms_;
  bool found_equalities_ = false;
  bool sealed_ = false;
};

Polynomial terms_of(const Size& size);
std::string to_string(const Polynomial& terms, const Symbols& symbols);

/// The values of a size's expression for which the size lies in `range`.
Range expression_range(const Size& size, Range range);

}  // namespace braid::ir
