#include "fuser/graphs.h"

#include <fmt/format.h>

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using c10::TypeKind;

bool is_open(const TypePtr& type) {
  return type->kind() == TypeKind::AnyType || type->kind() == TypeKind::ClassType ||
         type->kind() == TypeKind::InterfaceType;
}

}  // namespace

Node* ancestor_in(const Block* block, Node* node) {
  while (node != nullptr && node->owningBlock() != block) node = node->owningBlock()->owningNode();
  return node;
}

Block* common_block(const std::vector<Node*>& nodes) {
  Block* block = nodes.front()->owningBlock();
  for (Node* node : nodes) {
    while (ancestor_in(block, node) == nullptr) block = block->owningNode()->owningBlock();
  }
  return block;
}

bool is_view(const Node* node) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (node->kind() == prim::ConstantChunk) return true;
  if (schema == nullptr || schema->returns().size() != 1 || schema->is_mutable()) return false;
  return schema->returns()[0].alias_info() != nullptr &&
         runtime::entry_of(node).aliasing != ops::Aliasing::ViewOrCopy;
}

bool is_returned(const Value* value) {
  return std::ranges::any_of(value->uses(), [](const torch::jit::Use& use) {
    return is_one_of(use.user, {prim::Return, prim::TupleConstruct});
  });
}

bool is_tensor(const Value* value) { return value->type()->kind() == TypeKind::TensorType; }

bool holds_tensors(const TypePtr& type) {
  return type->kind() == TypeKind::TensorType || is_open(type) ||
         std::ranges::any_of(type->containedTypes(), holds_tensors);
}

bool holds_containers(const TypePtr& type) {
  return type->kind() == TypeKind::ListType || type->kind() == TypeKind::DictType ||
         is_open(type) || std::ranges::any_of(type->containedTypes(), holds_containers);
}

bool is_plain(const TypePtr& type) {
  switch (type->kind()) {
    case TypeKind::TensorType:
    case TypeKind::IntType:
    case TypeKind::FloatType:
    case TypeKind::BoolType:
    case TypeKind::NumberType:
    case TypeKind::NoneType:
    case TypeKind::StringType:
    case TypeKind::DeviceObjType: return true;
    case TypeKind::TupleType:
      if (type->expectRef<c10::TupleType>().name()) return false;
      [[fallthrough]];
    case TypeKind::ListType: return std::ranges::all_of(type->containedTypes(), is_plain);
    case TypeKind::OptionalType:
      return is_plain(type->expectRef<c10::OptionalType>().getElementType());
    default: return false;
  }
}

void close_deferred_calls(Block* block) {
  for (Node* node : block->nodes()) {
    std::ranges::for_each(node->blocks(), close_deferred_calls);
    if (!is_deferred_call(node) || node->blocks().empty()) continue;
    auto body = std::make_shared<Graph>();
    ValueMap<Value*> parameters;
    body->block()->cloneFrom(node->blocks()[0], [&](Value* captured) {
      if (!parameters.contains(captured)) {
        node->addInput(captured);
        parameters[captured] = body->addInput()->copyMetadata(captured);
      }
      return parameters.at(captured);
    });
    node->eraseBlock(0);
    node->g_(attr::Subgraph, std::move(body));
  }
}

void walk_parts(const IValue& value, const std::function<void(const IValue&)>& visit) {
  const auto walk_all = [&](const auto& parts) {
    for (const IValue& part : parts) walk_parts(part, visit);
  };
  visit(value);
  if (value.isTuple()) walk_all(value.toTupleRef().elements());
  if (value.isList()) walk_all(value.toListRef());
  if (value.isObject()) walk_all(value.toObjectRef().slots());
  if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) walk_parts(entry.value(), visit);
  }
}

std::string source_line(const Node* node) {
  const auto place = node->sourceRange().file_line_col();
  return place ? fmt::format("{}:{}", std::get<0>(*place), std::get<1>(*place)) : "";
}

}  // namespace braid::fuser
