#include "fuser/saving/overloads.h"

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/operator.h>

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

bool runs(const Node* node, const std::string& overload) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  return schema != nullptr && schema->overload_name() == overload;
}

void add_defaults(Node* node, const c10::FunctionSchema& schema) {
  for (size_t i = node->inputs().size(); i < schema.arguments().size(); ++i) {
    const std::optional<IValue>& initial = schema.arguments()[i].default_value();
    if (!initial) return;
    node->addInput(node->owningGraph()->insertConstant(*initial));
  }
}

// An int also fits an overload that takes a Scalar, but a Scalar fits none that takes an int.
void cast_to_declared_types(Node* node, const c10::FunctionSchema& schema) {
  for (size_t i = 0; i < std::min(node->inputs().size(), schema.arguments().size()); ++i) {
    const TypePtr& given = node->input(i)->type();
    const TypePtr& declared = schema.arguments()[i].type();
    if (is_plain(declared) && given->isSubtypeOf(*declared) && !declared->isSubtypeOf(*given)) {
      node->replaceInput(i, node->owningGraph()->insertUncheckedCast(node->input(i), declared));
    }
  }
}

}  // namespace

std::string overload_name(const Node* node) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  return schema != nullptr ? schema->overload_name() : "";
}

bool select_overload(Node* node, const std::string& overload) {
  if (runs(node, overload)) return true;
  const auto operators = torch::jit::getAllOperatorsFor(node->kind());
  // The interpreter runs some kinds by itself.
  if (node->kind().is_prim() && (operators.empty() || runtime::is_structural(node->kind()))) {
    return true;
  }
  const auto wanted = std::ranges::find(
      operators, overload, [](const auto& op) { return op->schema().overload_name(); });
  if (wanted == operators.end()) return false;

  const torch::jit::WithInsertPoint before(node);
  add_defaults(node, (*wanted)->schema());
  if (!runs(node, overload)) cast_to_declared_types(node, (*wanted)->schema());
  return runs(node, overload);
}

}  // namespace braid::fuser
