#include "fuser/precision/constants.h"

#include "runtime/containers.h"
#include "runtime/nodes.h"

namespace braid::fuser {

using torch::jit::Stack;

std::optional<IValue> Constants::operator[](const Value* value) {
  const Node* node = value->node();
  if (node->kind() == prim::Constant) return runtime::constant_of(value);
  if (!results_.contains(node)) {
    std::optional<Stack> results = evaluate(node);
    results_[node] = std::move(results);
  }
  const std::optional<Stack>& results = results_[node];
  return results ? std::optional(results->at(value->offset())) : std::nullopt;
}

std::optional<Stack> Constants::evaluate(const Node* node) {
  if (std::optional<IValue> given = source_ ? source_(node) : std::nullopt) return Stack{*given};
  if (!node->blocks().empty() || node->kind() == prim::Param || !may_run_(node)) return {};
  Stack stack;
  for (const Value* input : node->inputs()) {
    std::optional<IValue> operand = (*this)[input];
    if (!operand) return {};
    stack.push_back(*std::move(operand));
  }
  try {
    if (node->kind() == prim::ListConstruct) {
      const TypePtr element = node->output()->type()->containedType(0);
      stack = {runtime::list_of(element, stack)};
    } else if (node->kind() == prim::ListUnpack) {
      stack = stack[0].toListRef().vec();
    } else if (node->maybeOperator() != nullptr) {
      node->getOperation()(stack);
    } else {
      return {};
    }
  } catch (const std::exception&) {
    return {};  // the call will raise it
  }
  return stack.size() == node->outputs().size() ? std::optional(stack) : std::nullopt;
}

void remove_unused(Block* block, const Constants::Filter& is_pure) {
  for (auto it = block->nodes().rbegin(); it != block->nodes().rend(); ++it) {
    for (Block* nested : it->blocks()) remove_unused(nested, is_pure);
    if (!it->hasUses() && (it->kind() == prim::Constant || is_pure(*it))) it.destroyCurrent();
  }
}

}  // namespace braid::fuser
