#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/sizes/symbols.h"

namespace braid::ir {

/// The values of a plan's sizes in one call. It belongs to one thread at a time, and allocates only
/// when it is made. Each expression is evaluated once, when it is first wanted.
class Binding {
 public:
  /// For a program whose sizes are all constants.
  Binding() = default;
  /// Starts with the values of the call that was planned. The symbols are sealed, or no size that
  /// is made later is looked up.
  explicit Binding(const Symbols& symbols);

  /// Starts on a call, with the values of the first symbols. Like the next, it says whether the
  /// values so far meet the guards; only then do lookups of their sizes mean anything.
  [[nodiscard]] bool bind(std::span<const int64_t> values);
  /// For a symbol whose value is found later in the call, from the sizes before it.
  [[nodiscard]] bool bind_next(int64_t value);
  /// The guard that the last call failed, if any.
  const Guard* failed_guard() const { return failed_; }

  std::span<const int64_t> symbol_values() const { return symbol_values_; }

  int64_t operator[](const Size& size) const {
    return size.is_constant() ? size.offset()
                              : size.offset() + size.scale() * value_of(*size.expression());
  }
  int64_t value_of(const Expression& expression) const {
    const Known& known = known_[expression.id];
    return known.generation == generation_ ? known.value : evaluate(expression);
  }
  int64_t numel(std::span<const Size> shape) const;

 private:
  struct Known {
    int64_t value = 0;
    uint64_t generation = 0;
  };

  bool check_guards();
  int64_t evaluate(const Expression& expression) const;
  int64_t evaluate(const Atom& atom) const;

  const Symbols* symbols_ = nullptr;
  std::vector<int64_t> symbol_values_;
  size_t guards_passed_ = 0;
  const Guard* failed_ = nullptr;
  mutable std::vector<Known> known_;
  uint64_t generation_ = 1;  ///< counts the calls of `bind`, so that it need not clear `known_`
};

}  // namespace braid::ir
