#pragma once

#include <limits>
#include <optional>
#include <vector>

#include <ATen/core/ivalue.h>
#include <ATen/core/stack.h>

namespace braid::runtime {

/// The arithmetic that a plan does on its scalar inputs, such as `1 - beta ** step`, replayed on
/// every call. Where planning depended on a result, the call's result must be the same; all others
/// are free to change, and reach the kernels as inputs.
class ScalarProgram {
 public:
  using Register = size_t;

  Register add_constant(c10::IValue value);
  Register add_leaf(size_t leaf);
  Register add_operation(torch::jit::Operation operation, std::vector<Register> operands);

  void expect(Register number, c10::IValue value) { steps_[number].expected = std::move(value); }
  /// The number must be within `limit` of zero, or not finite.
  void bound(Register number, double limit);

  /// Fills `registers`, and returns whether the plan suits the call.
  bool run(const std::vector<const c10::IValue*>& leaves,
           std::vector<c10::IValue>& registers) const {
    return steps_.empty() || replay(leaves, registers);
  }

 private:
  /// Exactly one of the first three members gives the value.
  struct Step {
    c10::IValue constant;
    std::optional<size_t> leaf;
    mutable torch::jit::Operation operation = nullptr;
    std::vector<Register> operands;
    std::optional<c10::IValue> expected;
    double limit = std::numeric_limits<double>::infinity();

    bool accepts(const c10::IValue& value) const;
  };

  Register add(Step step);
  bool replay(const std::vector<const c10::IValue*>& leaves,
              std::vector<c10::IValue>& registers) const;

  std::vector<Step> steps_;
};

}  // namespace braid::runtime
