#include "fuser/use_lists.h"

#include <utility>

namespace braid::fuser {
namespace {

torch::jit::use_list& uses_of(Value* value) {
  return const_cast<torch::jit::use_list&>(value->uses());
}

// Each list of uses is about to be empty, so it is first cut down to the one use being dropped.
void drop_inputs(Node* node) {
  for (size_t i = node->inputs().size(); i-- > 0;) {
    uses_of(node->input(i)) = {torch::jit::Use(node, i)};
    node->removeInput(i);
  }
}

void clear(Block* block) {
  drop_inputs(block->return_node());
  for (auto node = block->nodes().rbegin(); node != block->nodes().rend(); ++node) {
    std::ranges::for_each(node->blocks(), clear);
    drop_inputs(*node);
    node.destroyCurrent();
  }
}

}  // namespace

// While torch renumbers one node's inputs, it is shown only that node's uses.
void prepend_inputs(const FlatMap<Node*, Value*>& inputs) {
  FlatMap<Value*, torch::jit::use_list> hidden;
  for (const auto& [node, first] : inputs) {
    for (Value* input : node->inputs()) hidden.emplace(input, std::exchange(uses_of(input), {}));
    for (size_t i = 0; i < node->inputs().size(); ++i)
      uses_of(node->input(i)).emplace_back(node, i);
    node->insertInput(0, first);
  }
  for (auto& [value, uses] : hidden) {
    for (torch::jit::Use& use : uses) use.offset += inputs.count(use.user);
    uses_of(value) = std::move(uses);
  }
}

void clear_body(Graph& graph) {
  graph.setInsertPoint(graph.block());
  clear(graph.block());
}

}  // namespace braid::fuser
