#pragma once

#include <deque>
#include <span>

#include "ops/argument.h"
#include "runtime/planning/unfinished_plan.h"

namespace braid::runtime {

class ScalarVariable;

/// What planning knows of a TorchScript value: what it is in this call, with stand-ins for tensors.
struct Evaluated {
  c10::IValue value;
  ScalarVariable* variable = nullptr;  ///< for a number that depends on the call's scalar inputs

  /// The value, on which the plan now depends.
  const c10::IValue& pinned() const;
};

/// A register of the plan's ScalarProgram, as planning sees it.
class ScalarVariable final : public ops::Variable {
 public:
  ScalarVariable(UnfinishedPlan& plan, ScalarProgram::Register place, c10::IValue present)
      : plan_(plan), place_(place), present_(std::move(present)) {}

  void pin() override { plan_.guards.scalars.expect(place_, present_); }
  ir::Value load(double limit) override;

  ScalarProgram::Register place() const { return place_; }

 private:
  UnfinishedPlan& plan_;
  ScalarProgram::Register place_;
  c10::IValue present_;
  ir::Value loaded_;
};

/// Makes a plan's variables, recording how each call computes them.
class ScalarVariables {
 public:
  explicit ScalarVariables(UnfinishedPlan& plan) : plan_(plan) {}

  Evaluated from_leaf(size_t leaf, const c10::IValue& number);

  /// `result` is what `operation` gave for the operands. It is a variable if the call can be
  /// replayed and some operand is one; if it cannot be replayed, the operands are pinned.
  Evaluated from_operation(const torch::jit::Node* node, std::span<const Evaluated> operands,
                           c10::IValue result);

 private:
  Evaluated add(ScalarProgram::Register place, c10::IValue number);

  UnfinishedPlan& plan_;
  std::deque<ScalarVariable> variables_;
};

}  // namespace braid::runtime
