#include "fuser/partition/checks.h"

#include <fmt/format.h>
#include <torch/csrc/jit/ir/constants.h>

namespace braid::fuser {
namespace {

// Saving keeps no mark on a node, so a check is recognised by the end of its message.
constexpr std::string_view kConsequence =
    " differs from the example that was traced. The trace follows the example, so the result may "
    "be wrong. Compile with an example like this call, or use torch_braid.accelerate.";

bool is_check(const Node* node) {
  return node->kind() == prim::If && node->outputs().empty() &&
         std::ranges::any_of(node->blocks(), [](const Block* side) {
           return is_check_warning(side->return_node()->prev());
         });
}

bool only_computes(const Node* node) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  return node->blocks().empty() && !node->hasSideEffects() && !node->isNondeterministic() &&
         (schema == nullptr || !schema->is_mutable());
}

}  // namespace

void add_check(Value* holds, const std::string& subject, const std::string& file, size_t line) {
  Graph& graph = *holds->owningGraph();
  Node* branch = graph.create(prim::If, {holds}, 0)->insertAfter(holds->node());
  branch->addBlock();
  const torch::jit::WithInsertPoint otherwise(branch->addBlock());
  Value* message =
      graph.insertConstant(fmt::format("At {}:{}, {}{}", file, line, subject, kConsequence));
  Value* stack_level = graph.insertConstant(1);
  const torch::jit::SourceRange source(
      std::make_shared<torch::jit::Source>(std::string_view("\n"), file, line), 0, 0);
  graph.insertNode(graph.create(aten::warn, {message, stack_level}, 0))->setSourceRange(source);
  branch->setSourceRange(source);
}

bool is_check_warning(const Node* node) {
  if (node->kind() != aten::warn) return false;
  const Node* message = node->input(0)->node();
  return message->kind() == prim::Constant && message->s(attr::value).ends_with(kConsequence);
}

std::unordered_set<const Node*> checking_nodes(const Graph& graph) {
  std::unordered_set<const Node*> found;
  const auto serves_checks = [&](const Value* output) {
    return std::ranges::all_of(output->uses(), [&](const torch::jit::Use& use) {
      return found.contains(ancestor_in(graph.block(), use.user));
    });
  };
  for (const Node* node : graph.nodes().reverse()) {
    if (is_check(node) ||
        (!found.empty() && node->hasUses() && std::ranges::all_of(node->outputs(), serves_checks) &&
         only_computes(node))) {
      found.insert(node);
    }
  }
  return found;
}

}  // namespace braid::fuser
