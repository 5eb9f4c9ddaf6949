#include "fuser/division/divide.h"

#include "fuser/division/measures.h"
#include "fuser/group_node.h"
#include "fuser/partition/dependencies.h"
#include "fuser/partition/form_groups.h"
#include "fuser/use_lists.h"

namespace braid::fuser {
namespace {

std::vector<Node*> nodes_of(Graph& graph) {
  std::vector<Node*> nodes;
  walk(graph.block(), [&](Node* node) { nodes.push_back(node); });
  return nodes;
}

GraphPtr fused_without(Graph& graph, const NodeSet& left_out, const Settings& settings) {
  auto fused = std::make_shared<Graph>();
  for (Value* input : graph.inputs()) fused->addInput()->copyMetadata(input);
  const Aliases aliases(graph);
  form_groups(graph, aliases, Placements(graph, aliases, settings, left_out), settings, *fused);
  return fused;
}

}  // namespace

runtime::Division divide(Graph& subgraph, const Node* node, runtime::Between between,
                         const CompileOptions& options) {
  // Attributes go along with each copy of a node, so this one leads back to the original.
  static const Symbol kOriginal = Symbol::attr("original");
  const std::vector<Node*> originals = nodes_of(subgraph);
  const GraphPtr graph = subgraph.copy();
  const std::vector<Node*> copies = nodes_of(*graph);

  NodeSet left_out;
  for (int64_t place = 0; place < std::ssize(copies); ++place) {
    Node* copy = copies[place];
    if (copy->kind() != prim::Constant) copy->i_(kOriginal, place);
    const bool is_it = originals[place] == node;
    if (between == runtime::Between::Node) {
      if (!is_it) continue;
      left_out.insert(copy);
      make_fence(copy);  // It may be about to raise, and must then do so in eager's turn.
    } else if (is_it || surely_needs_extent(copy)) {  // which would be the next to divide its group
      left_out.insert(measure_before(copy));
    }
  }

  runtime::Division division{fused_without(*graph, left_out, settings_from(options))};
  clear_body(*graph);
  for (const Node* group : groups_in(*division.graph)) {
    for (const Node* part : nodes_of(*group_of(group)->subgraph())) {
      if (part->hasAttribute(kOriginal)) division.originals[part] = originals[part->i(kOriginal)];
    }
  }
  return division;
}

}  // namespace braid::fuser
