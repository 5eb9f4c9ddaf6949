#include "fuser/class_code.h"

namespace braid::fuser {

void KeptUnits::add(const TypePtr& type, const CompilationUnit* own) {
  const auto named = type->cast<c10::ClassType>();
  if (!named) {
    for (const TypePtr& part : type->containedTypes()) add(part, own);
  } else if (UnitPtr unit = named->compilation_unit(); unit && unit.get() != own) {
    units.insert(std::move(unit));
  }
}

void KeptUnits::add(Graph& graph, const CompilationUnit* own) {
  for (const Value* input : graph.inputs()) add(input->type(), own);
  walk(graph.block(), [&](Node* node) {
    for (const Value* output : node->outputs()) add(output->type(), own);
    if (node->kind() == prim::isinstance) {
      for (const TypePtr& type : node->tys(attr::types)) add(type, own);
    }
    if (Graph* body = closed_body(node)) add(*body, own);
  });
}

}  // namespace braid::fuser
