#include "fuser/partition/form_groups.h"

#include "fuser/group_node.h"
#include "fuser/partition/partition.h"

namespace braid::fuser {
namespace {

void map_outputs(Node* original, Node* copy, ValueMap<Value*>& values) {
  for (Value* output : original->outputs()) values[output] = copy->output(output->offset());
}

// Only ever appends nodes: moving or removing one costs torch time in proportion to the graph.
class Writer {
 public:
  Writer(const Aliases& aliases, const Placements& placements, const Settings& settings,
         Graph& target)
      : aliases_(aliases), placements_(placements), settings_(settings), graph_(target) {}

  void run(Graph& source) {
    for (Value* input : source.inputs()) outer_[input] = graph_.inputs()[input->offset()];
    write_block(source.block(), graph_.block());
  }

 private:
  /// A block of the new graph, or of a subgraph, and the Copied values that it already has.
  struct Scope {
    Block* block;
    ValueMap<Value*> values;
  };
  struct Member {
    Node* group;
    Value* value;  ///< in the group's subgraph
  };

  bool is_copied(const Value* value) const {
    return value->node()->kind() != prim::Param &&
           placements_[value->node()].placement == Placement::Copied;
  }

  void write_block(Block* source, Block* target) {
    Scope scope{target};
    for (const Segment& segment : partition(source, aliases_, placements_, settings_)) {
      if (segment.is_group) {
        write_group(segment.nodes, scope);
        continue;
      }
      for (Node* node : segment.nodes) map_outputs(node, write_outside(node, scope), outer_);
    }
    for (Value* output : source->outputs()) target->registerOutput(outside(output, scope));
  }

  Node* write_outside(Node* node, Scope& scope) {
    Node* copy = scope.block->appendNode(
        graph_.createClone(node, [&](Value* value) { return outside(value, scope); }, false));
    for (Block* block : node->blocks()) {
      Block* target = copy->addBlock();
      for (Value* input : block->inputs()) outer_[input] = target->addInput()->copyMetadata(input);
      write_block(block, target);
    }
    return copy;
  }

  /// A group gains an output when something outside first asks for the value.
  Value* outside(Value* value, Scope& scope) {
    if (is_copied(value)) {
      if (!scope.values.contains(value)) {
        map_outputs(value->node(), write_outside(value->node(), scope), scope.values);
      }
      return scope.values.at(value);
    }
    if (!outer_.contains(value)) {
      const auto [group, inner] = members_.at(value);
      group->g(attr::Subgraph)->registerOutput(inner);
      outer_[value] = group->addOutput()->copyMetadata(value);
    }
    return outer_.at(value);
  }

  void write_group(const std::vector<Node*>& nodes, Scope& outer) {
    Node* group = create_group(graph_, settings_);
    group->setSourceRange(nodes.front()->sourceRange());
    Scope inner{group->g(attr::Subgraph)->block()};
    for (Node* node : nodes) {
      write_inside(node, group, inner, outer);
      for (Value* output : node->outputs()) members_[output] = {group, inner.values.at(output)};
    }
    outer.block->appendNode(group);
  }

  void write_inside(Node* node, Node* group, Scope& inner, Scope& outer) {
    const auto inside = [&](Value* value) {
      if (inner.values.contains(value)) return inner.values.at(value);
      if (is_copied(value)) {
        write_inside(value->node(), group, inner, outer);
        return inner.values.at(value);
      }
      group->addInput(outside(value, outer));
      return inner.values[value] = inner.block->addInput()->copyMetadata(value);
    };
    Node* copy = inner.block->appendNode(inner.block->owningGraph()->createClone(node, inside));
    map_outputs(node, copy, inner.values);
  }

  const Aliases& aliases_;
  const Placements& placements_;
  const Settings& settings_;
  Graph& graph_;
  ValueMap<Value*> outer_;
  ValueMap<Member> members_;
};

}  // namespace

void form_groups(Graph& graph, const Aliases& aliases, const Placements& placements,
                 const Settings& settings, Graph& target) {
  Writer(aliases, placements, settings, target).run(graph);
}

}  // namespace braid::fuser
