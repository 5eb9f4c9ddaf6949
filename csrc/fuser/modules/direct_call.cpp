#include "fuser/modules/direct_call.h"

namespace braid::fuser {
namespace {

const Node* only_group(const Graph& graph) {
  const Node* group = nullptr;
  for (const Node* node : graph.nodes()) {
    if (is_one_of(node, {prim::Constant, prim::TupleConstruct, prim::ListConstruct})) continue;
    if (group != nullptr || !is_group(node)) return nullptr;
    group = node;
  }
  return group;
}

}  // namespace

DirectCall::DirectCall(torch::jit::Function& function) : function_(function) {
  const Graph& graph = *torch::jit::toGraphFunction(function).graph();
  const Node* node = only_group(graph);
  if (node == nullptr || !node->hasAttribute(attr::Subgraph)) return;
  const GroupPtr group = group_of(node);
  const size_t inputs = group->subgraph()->inputs().size();
  for (const Value* input : node->inputs().slice(node->inputs().size() - inputs)) {
    if (input->node() != graph.param_node()) return;
    arguments_.push_back(input->offset());
  }
  std::optional<Packing> packing = packing_of(graph.outputs()[0], node);
  if (!packing || group->hook() != nullptr) return;
  packing_ = std::move(*packing);
  group_ = group;
}

std::optional<DirectCall::Packing> DirectCall::packing_of(const Value* value, const Node* group) {
  const Node* maker = value->node();
  if (maker == group) return Packing{.result = value->offset()};
  if (!is_plain(value->type())) return std::nullopt;
  Packing packing{.container = value->type()};
  if (value->mustBeNone()) return Packing{.container = c10::NoneType::get()};
  if (!is_one_of(maker, {prim::TupleConstruct, prim::ListConstruct})) return std::nullopt;
  for (const Value* element : maker->inputs()) {
    std::optional<Packing> part = packing_of(element, group);
    if (!part) return std::nullopt;
    packing.parts.push_back(std::move(*part));
  }
  return packing;
}

IValue DirectCall::pack(const Packing& packing, const torch::jit::Stack& results) {
  if (!packing.container) return results[packing.result];
  if (packing.container->kind() == c10::TypeKind::NoneType) return {};
  if (packing.container->kind() == c10::TypeKind::TupleType) {
    return c10::ivalue::Tuple::create(
        c10::fmap(packing.parts, [&](const Packing& part) { return pack(part, results); }));
  }
  c10::impl::GenericList list(packing.container->containedType(0));
  list.reserve(packing.parts.size());
  for (const Packing& part : packing.parts) list.push_back(pack(part, results));
  return list;
}

IValue DirectCall::operator()(torch::jit::Stack& arguments) const {
  if (!group_) {
    function_.run(arguments);
    return std::move(arguments.back());
  }
  torch::jit::Stack stack;
  stack.reserve(std::max(arguments_.size(), group_->subgraph()->outputs().size()));
  for (const size_t argument : arguments_) stack.push_back(std::move(arguments[argument]));
  group_->run(stack);
  return pack(packing_, stack);
}

}  // namespace braid::fuser
