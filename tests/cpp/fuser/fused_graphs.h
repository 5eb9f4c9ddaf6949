#pragma once

#include <string>

#include <torch/csrc/jit/ir/irparser.h>

#include "fuser/fuse.h"
#include "fuser/group_node.h"

namespace braid::fuser {

inline GraphPtr parse(const std::string& text) {
  auto graph = std::make_shared<Graph>();
  std::unordered_map<std::string, Value*> values;
  torch::jit::parseIR(text, graph.get(), values);
  for (const auto& [name, value] : values) value->setDebugName(name);
  return graph;
}

/// A block's nodes by the names of their results, with groups in brackets: "s1 [a1 a2] s2".
inline std::string outline(Block* block) {
  std::string text;
  for (Node* node : block->nodes()) {
    if (is_one_of(node, {prim::Constant, prim::TupleConstruct})) continue;
    if (!text.empty()) text += ' ';
    if (is_group(node)) {
      text += '[' + outline(node->g(attr::Subgraph)->block()) + ']';
      continue;
    }
    text += node->outputs().empty() ? node->kind().toUnqualString() : node->output(0)->debugName();
    for (Block* nested : node->blocks()) text += '{' + outline(nested) + '}';
  }
  return text;
}

/// Fuses with aten::sin as the op that has no lowering.
inline std::string fused_outline(const std::string& text, Settings settings = {}) {
  settings.block.insert("aten::sin");
  const GraphPtr fused = fused_copy(*parse(text), settings);
  fused->lint();
  return outline(fused->block());
}

}  // namespace braid::fuser
