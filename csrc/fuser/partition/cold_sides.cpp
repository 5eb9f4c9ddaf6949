#include "fuser/partition/cold_sides.h"

#include <torch/csrc/jit/ir/constants.h>

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

bool looks_cold(const Block* side) {
  return std::ranges::any_of(side->nodes(),
                             [](const Node* node) { return runtime::entry_of(node).is_rare; });
}

/// Follows the flags and Nones that the expected call leads to.
class Forecast {
 public:
  std::unordered_set<const Block*> run(Graph& graph, const std::set<std::string>& absent) {
    for (const Value* input : graph.inputs()) {
      if (absent.contains(input->debugNameBase())) expected_[input] = IValue();
    }
    follow(graph.block());
    return std::move(cold_);
  }

 private:
  void follow(Block* block) {
    for (Node* node : block->nodes()) {
      for (Block* nested : node->blocks()) follow(nested);
      if (node->kind() == prim::If) {
        follow_branch(node);
      } else if (const std::optional<IValue> result = result_of(node)) {
        expected_[node->output()] = *result;
      }
    }
  }

  std::optional<IValue> expected(const Value* value) const {
    const auto found = expected_.find(value);
    return found != expected_.end() ? std::optional(found->second) : std::nullopt;
  }

  std::optional<IValue> result_of(Node* node) const {
    if (node->kind() == prim::Constant) {
      const std::optional<IValue> value = torch::jit::toIValue(node->output());
      return value && (value->isNone() || value->isBool()) ? value : std::nullopt;
    }
    if (!is_one_of(node, {aten::__is__, aten::__isnot__, aten::__not__})) return std::nullopt;
    const std::optional<IValue> left = expected(node->input(0));
    if (!left) return std::nullopt;
    if (node->kind() == aten::__not__) return left->isBool() && !left->toBool();
    const std::optional<IValue> right = expected(node->input(1));
    if (!right) return std::nullopt;
    return left->is(*right) == (node->kind() == aten::__is__);
  }

  void follow_branch(Node* branch) {
    const std::optional<IValue> condition = expected(branch->input());
    std::vector<Block*> warm;
    for (size_t i = 0; i < 2; ++i) {
      Block* side = branch->blocks()[i];
      const bool avoided = condition && condition->isBool() && condition->toBool() != (i == 0);
      if (avoided || looks_cold(side)) {
        cold_.insert(side);
      } else {
        warm.push_back(side);
      }
    }
    if (warm.empty()) return;
    for (const Value* output : branch->outputs()) {
      const auto first = expected(warm.front()->outputs()[output->offset()]);
      const auto last = expected(warm.back()->outputs()[output->offset()]);
      if (first && last && first->is(*last)) expected_[output] = *first;
    }
  }

  ValueMap<IValue> expected_;
  std::unordered_set<const Block*> cold_;
};

}  // namespace

std::unordered_set<const Block*> cold_sides(Graph& graph,
                                            const std::set<std::string>& absent_arguments) {
  return Forecast().run(graph, absent_arguments);
}

}  // namespace braid::fuser
