#include "runtime/planning/variables.h"

#include <algorithm>

namespace braid::runtime {
namespace {

bool is_number(const c10::IValue& value) {
  return value.isInt() || value.isDouble() || value.isBool();
}

/// An op that returns a Scalar may give an integer on one call and a float on the next.
bool has_fixed_type(const torch::jit::Node* node) {
  return node->schema().returns()[0].type()->kind() != c10::TypeKind::NumberType;
}

}  // namespace

const c10::IValue& Evaluated::pinned() const {
  if (variable != nullptr) variable->pin();
  return value;
}

ir::Value ScalarVariable::load(double limit) {
  plan_.guards.scalars.bound(place_, limit);
  if (!loaded_) {
    const auto type = present_.isInt() ? ir::DType::Int64 : ir::DType::Float64;
    loaded_ = ir::reshape(ir::input(plan_.graph, std::ssize(plan_.computation.slots), type, 1), {});
    plan_.computation.slots.push_back({Computation::Slot::Kind::Register, place_});
  }
  return loaded_;
}

Evaluated ScalarVariables::from_leaf(size_t leaf, const c10::IValue& number) {
  return add(plan_.guards.scalars.add_leaf(leaf), number);
}

Evaluated ScalarVariables::from_operation(const torch::jit::Node* node,
                                          std::span<const Evaluated> operands, c10::IValue result) {
  if (std::ranges::none_of(operands, &Evaluated::variable)) return {std::move(result)};
  const auto is_simple = [](const Evaluated& x) { return is_number(x.value) || x.value.isNone(); };
  if (!is_number(result) || !has_fixed_type(node) || !std::ranges::all_of(operands, is_simple)) {
    for (const Evaluated& operand : operands) operand.pinned();
    return {std::move(result)};
  }
  std::vector<ScalarProgram::Register> places;
  for (const Evaluated& x : operands)
    places.push_back(x.variable != nullptr ? x.variable->place()
                                           : plan_.guards.scalars.add_constant(x.value));
  return add(plan_.guards.scalars.add_operation(node->getOperation(), std::move(places)),
             std::move(result));
}

Evaluated ScalarVariables::add(ScalarProgram::Register place, c10::IValue number) {
  ScalarVariable& variable = variables_.emplace_back(plan_, place, number);
  return {std::move(number), &variable};
}

}  // namespace braid::runtime
