#pragma once

#include <limits>
#include <optional>
#include <variant>
#include <vector>

#include <ATen/core/ivalue.h>
#include <ATen/core/stack.h>

#include "ir/sizes/binding.h"

namespace braid::runtime {

/// The arithmetic on numbers that sizes cannot express, such as `1 - beta ** step`, replayed
/// whenever a call's numbers change. Where planning depended on a result, the call's result must be
/// the same; all others are free to change, and reach the kernels as inputs or as symbols.
class ScalarProgram {
 public:
  using Register = size_t;

  struct Leaf {
    size_t index;
  };
  struct Operation {
    mutable torch::jit::Operation run;
    std::vector<Register> operands;
  };
  /// An earlier register's integer, which is the value of the plan's next symbol.
  struct Symbol {
    Register source;
  };
  using Source = std::variant<c10::IValue, Leaf, ir::Size, Operation, Symbol>;

  Register add(Source source);

  void expect(Register number, c10::IValue value) { steps_[number].expected = std::move(value); }
  /// The number must be within `limit` of zero, or not finite.
  void bound(Register number, double limit);

  /// Fills `registers` and binds the rest of the symbols. Returns whether the plan suits the call.
  bool run(const std::vector<const c10::IValue*>& leaves, ir::Binding& sizes,
           std::vector<c10::IValue>& registers) const;

 private:
  struct Step {
    Source source;
    std::optional<c10::IValue> expected;
    double limit = std::numeric_limits<double>::infinity();

    bool accepts(const c10::IValue& value) const;
  };

  std::vector<Step> steps_;
};

}  // namespace braid::runtime
