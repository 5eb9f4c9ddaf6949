#include "fuser/explain/extract.h"

#include <stdexcept>
#include <unordered_set>

#include <fmt/format.h>

#include "fuser/partition/aliases.h"
#include "fuser/partition/normalize.h"
#include "fuser/suggestion.h"

namespace braid::fuser {
namespace {

using Values = std::vector<Value*>;
using ValueSet = std::unordered_set<const Value*>;

Values find_values(Graph& graph, const Names& names) {
  std::map<std::string, Value*> named;
  const auto add = [&](at::ArrayRef<Value*> values) {
    for (Value* value : values) named[value->debugName()] = value;
  };
  add(graph.inputs());
  walk(graph.block(), [&](Node* node) {
    add(node->outputs());
    for (Block* block : node->blocks()) add(block->inputs());
  });
  return c10::fmap(names, [&](const std::string& name) {
    const std::string bare = name.starts_with('%') ? name.substr(1) : name;
    if (named.contains(bare)) return named.at(bare);
    Names known;
    for (const auto& entry : named) known.push_back(entry.first);
    throw std::invalid_argument(
        fmt::format("the graph has no value named '{}'{}", name, suggestion(bare, known)));
  });
}

/// Everything that runs before the end of `block`, given that the block runs.
std::vector<Node*> nodes_up_to_end_of(Block* block) {
  std::vector<Node*> nodes;
  for (Node* end = block->return_node(); end != nullptr; end = end->owningBlock()->owningNode()) {
    auto members = end->owningBlock()->nodes();
    std::vector<Node*> before;
    for (auto node = members.begin(); node != members.end() && *node != end; ++node) {
      before.push_back(*node);
    }
    nodes.insert(nodes.begin(), before.begin(), before.end());
  }
  return nodes;
}

class Slice {
 public:
  Slice(Graph& graph, const Names& inputs, const Names& outputs)
      : aliases_(graph),
        inputs_(find_values(graph, inputs)),
        outputs_(find_values(graph, outputs)),
        given_(inputs_.begin(), inputs_.end()) {
    if (outputs_.empty()) throw std::invalid_argument("at least one output must be named");
    block_ = common_block(c10::fmap(outputs_, [](Value* value) { return value->node(); }));
  }

  std::vector<Node*> dependent_nodes() const {
    ValueSet values = given_;
    std::unordered_set<Resource> resources;
    std::vector<Node*> nodes;
    for (Node* node : ancestors([](const Node*) { return true; })) {
      bool depends = false;
      walk_operands(node, [&](Value* operand) { depends |= values.contains(operand); });
      const std::vector<Access> accesses = aliases_.all_accesses(node);
      for (const Access& access : accesses) depends |= resources.contains(access.resource);
      if (!depends) continue;
      nodes.push_back(node);
      values.insert(node->outputs().begin(), node->outputs().end());
      for (const Access& access : accesses) {
        if (access.writes && access.resource != kEffects) resources.insert(access.resource);
      }
    }
    return nodes;
  }

  GraphPtr to_graph() const {
    auto graph = std::make_shared<Graph>();
    ValueMap<Value*> copies;
    const auto copy_of = [&](Value* value) {
      if (!copies.contains(value)) {
        copies[value] =
            graph->addInput()->copyMetadata(value)->setType(unshapedType(value->type()));
      }
      return copies.at(value);
    };
    std::ranges::for_each(inputs_, copy_of);

    const std::unordered_set<const Node*> available = self_contained_nodes();
    for (Node* node : ancestors([&](const Node* node) { return available.contains(node); })) {
      Node* copy = graph->appendNode(graph->createClone(node, copy_of));
      for (Value* output : node->outputs()) copies.emplace(output, copy->output(output->offset()));
    }
    for (Value* output : outputs_) {
      if (output->node()->owningBlock() != block_) {
        throw std::invalid_argument(
            fmt::format("'{}' lives inside control flow that the other outputs lie outside",
                        output->debugName()));
      }
    }
    const Values results = c10::fmap(outputs_, copy_of);
    graph->registerOutput(results.size() == 1
                              ? results[0]
                              : graph->appendNode(graph->createTuple(results))->output());
    graph = normalize(*graph, {.dissolve_groups = true, .open_deferred_calls = true});
    close_deferred_calls(graph->block());
    return graph;
  }

 private:
  /// The dependent nodes, and those that need nothing but constants.
  std::unordered_set<const Node*> self_contained_nodes() const {
    const std::vector<Node*> dependent = dependent_nodes();
    std::unordered_set<const Node*> nodes(dependent.begin(), dependent.end());
    std::unordered_set<const Node*> constants;
    for (Node* node : nodes_up_to_end_of(block_)) {
      bool constant = true;
      walk_operands(node, [&](Value* operand) {
        constant &= constants.contains(operand->node()) ||
                    ancestor_in(node->owningBlock(), operand->node()) == node;
      });
      for (const Access& access : aliases_.all_accesses(node)) {
        constant &= access.resource != kEffects;
        // What is built here must also be filled here, whatever with.
        if (access.writes && !node->inputs().empty() &&
            constants.contains(node->input(0)->node())) {
          nodes.insert(node);
        }
      }
      if (constant) constants.insert(node);
    }
    nodes.merge(constants);
    return nodes;
  }

  /// The node before which the outputs are taken: as soon as all are made, except that what a block
  /// returns includes the writes up to its end.
  Node* horizon() const {
    Node* last = nullptr;
    for (Value* output : outputs_) {
      Node* maker = ancestor_in(block_, output->node());
      if (is_returned(output) || output->node()->kind() == prim::Param)
        return block_->return_node();
      if (maker != nullptr && (last == nullptr || maker->isAfter(last))) last = maker;
    }
    return last->next();
  }

  /// Walks back from the outputs, through the nodes that `may_enter` accepts.
  std::vector<Node*> ancestors(const std::function<bool(const Node*)>& may_enter) const {
    ValueSet wanted;
    std::unordered_set<Resource> watched;
    for (const Value* output : outputs_) {
      wanted.insert(output);
      for (const Access& read : aliases_.reads(output)) watched.insert(read.resource);
    }
    std::vector<Node*> candidates = nodes_up_to_end_of(block_);
    candidates.erase(std::ranges::find(candidates, horizon()), candidates.end());

    std::vector<Node*> nodes;
    for (auto node = candidates.rbegin(); node != candidates.rend(); ++node) {
      const std::vector<Access> accesses = aliases_.all_accesses(*node);
      if (!is_needed(*node, accesses, wanted, watched) || !may_enter(*node)) continue;
      nodes.push_back(*node);
      walk_operands(*node, [&](Value* operand) { wanted.insert(operand); });
      for (const Access& access : accesses) {
        if (access.resource != kEffects) watched.insert(access.resource);
      }
    }
    std::ranges::reverse(nodes);
    return nodes;
  }

  bool is_needed(Node* node, const std::vector<Access>& accesses, const ValueSet& wanted,
                 std::unordered_set<Resource>& watched) const {
    bool needed = false;
    walk(node, [&](Node* nested) {
      for (const Value* output : nested->outputs()) {
        needed |= wanted.contains(output) && !given_.contains(output);
      }
    });
    // A write whose result is an input has happened already, and so have those before it.
    const bool done = std::ranges::any_of(
        node->outputs(), [&](const Value* value) { return given_.contains(value); });
    for (const Access& access : accesses) {
      if (access.writes && done) watched.erase(access.resource);
      needed |= access.writes && watched.contains(access.resource);
    }
    return needed;
  }

  Aliases aliases_;
  Values inputs_;
  Values outputs_;
  ValueSet given_;
  Block* block_;
};

}  // namespace

std::vector<Node*> nodes_between(Graph& graph, const Names& inputs, const Names& outputs) {
  return Slice(graph, inputs, outputs).dependent_nodes();
}

Module module_between(Graph& graph, const Names& inputs, const Names& outputs) {
  return module_around(*Slice(graph, inputs, outputs).to_graph(), "Extracted");
}

}  // namespace braid::fuser
