#include "fuser/graphs.h"

#include <utility>

#include <fmt/format.h>

namespace braid::fuser {
namespace {

using c10::TypeKind;

bool is_open(const TypePtr& type) {
  return type->kind() == TypeKind::AnyType || type->kind() == TypeKind::ClassType ||
         type->kind() == TypeKind::InterfaceType;
}

torch::jit::use_list& uses_of(Value* value) {
  return const_cast<torch::jit::use_list&>(value->uses());
}

// Torch searches and shifts a value's list of uses for each use that it drops, which is quadratic
// for a constant that every node shares. These lists are about to be empty, so each is cut down to
// the one use being dropped.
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

bool is_named(const Node* node, std::initializer_list<std::string_view> names) {
  return node->kind().is_aten() &&
         std::ranges::find(names, std::string_view(node->kind().toUnqualString())) != names.end();
}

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
         !is_named(node, {"reshape", "reshape_as", "flatten", "ravel", "contiguous", "to"});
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
    case TypeKind::ListType:
    case TypeKind::OptionalType: return std::ranges::all_of(type->containedTypes(), is_plain);
    default: return false;
  }
}

std::string source_line(const Node* node) {
  const auto place = node->sourceRange().file_line_col();
  return place ? fmt::format("{}:{}", std::get<0>(*place), std::get<1>(*place)) : "";
}

// Torch searches a value's uses for each input that it renumbers, so it is shown one node's at a
// time.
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
