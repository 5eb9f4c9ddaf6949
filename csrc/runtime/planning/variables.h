#pragma once

#include <map>
#include <span>
#include <variant>

#include <torch/custom_class.h>

#include "ops/argument.h"
#include "runtime/planning/unfinished_plan.h"

// A number that may differ from call to call is a capsule to the planner. So torch's own operators
// can move it in and out of lists, and none can read it without a guard.

namespace braid::runtime {

class Variables;

class ScalarVariable final : public ops::Variable, public torch::CustomClassHolder {
 public:
  struct Operation {
    const torch::jit::Node* node;
    std::vector<c10::IValue> operands;
  };
  /// `first + stride * step`, in the body of a loop that is not unrolled.
  struct Counter {
    ir::Size first;
    int64_t stride;
    ir::Value step;
  };
  using Source = std::variant<ir::Size, ScalarProgram::Leaf, Operation, Counter>;

  ScalarVariable(Variables& owner, Source source, c10::IValue present, std::string name)
      : owner_(owner),
        source_(std::move(source)),
        present_(std::move(present)),
        name_(std::move(name)) {}

  void pin() override;
  ir::Value load(double limit) override;
  std::optional<ir::Size> size() override;

  /// The number in the call that is being planned, with no guard.
  const c10::IValue& present() const { return present_; }
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&source_);
  }
  /// Where each call will find the number.
  ScalarProgram::Register place();

 private:
  std::optional<ir::Size> size_from(const Operation& operation);

  Variables& owner_;
  Source source_;
  c10::IValue present_;
  std::string name_;
  std::optional<ScalarProgram::Register> place_;
  std::optional<ir::Size> symbol_;
};

/// Null for anything else.
ScalarVariable* variable_in(const c10::IValue& value);
/// What the value is in the call that is being planned, with no guard.
const c10::IValue& present(const c10::IValue& value);
/// The value, on which the plan now depends. A container is copied if it holds a variable.
c10::IValue pinned(const c10::IValue& value);
/// Of an integer, which stays free to differ.
ir::Size size_of(const c10::IValue& integer);
/// The counter of a loop, or what follows from it; otherwise null.
const ScalarVariable::Counter* counter_in(const c10::IValue& value);

/// Makes a plan's variables. Each walk over the subgraph gets the ones that the walk before made,
/// with the equalities that guards have found since.
class Variables {
 public:
  void begin_walk(UnfinishedPlan& plan);
  /// For when the next walk may take another way through the graph.
  void forget_operations() { operations_.clear(); }
  UnfinishedPlan& plan() const { return *plan_; }

  /// The symbol for the next of the signature's extents.
  ir::Size next_extent(int64_t value, std::string name);

  c10::IValue from_leaf(size_t leaf, const c10::IValue& number, std::string name);
  c10::IValue from_size(const ir::Size& size);
  c10::IValue from_counter(const ScalarVariable::Counter& counter);

  /// `result` is what the node's operator gave for the operands. It is a variable if some operand
  /// is one, and the call can be replayed; if it cannot be, the operands are pinned.
  c10::IValue from_operation(const torch::jit::Node* node, std::span<const c10::IValue> operands,
                             c10::IValue result);

  /// An input of the IR that holds the register.
  ir::Value load(ScalarProgram::Register place, ir::DType type);

 private:
  c10::IValue make(ScalarVariable::Source source, c10::IValue present, std::string name = {});
  std::optional<c10::IValue> count_on(const torch::jit::Node* node,
                                      std::span<const c10::IValue> operands);

  UnfinishedPlan* plan_ = nullptr;
  std::vector<ir::Size> extents_;
  std::map<size_t, c10::IValue> leaves_;
  /// By the node, and by how many times the walk had evaluated it.
  std::map<std::pair<const torch::jit::Node*, int64_t>, c10::IValue> operations_;

  // Of one walk.
  size_t extents_taken_ = 0;
  std::unordered_map<const torch::jit::Node*, int64_t> visits_;
  std::map<ScalarProgram::Register, ir::Value> loaded_;
};

}  // namespace braid::runtime
