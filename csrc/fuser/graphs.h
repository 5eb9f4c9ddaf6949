#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>

#include <c10/util/flat_hash_map.h>
#include <torch/csrc/jit/ir/ir.h>

// Small tools for TorchScript graphs that every pass of the fuser uses.
namespace braid::fuser {

namespace aten = c10::aten;
namespace attr = c10::attr;
namespace prim = c10::prim;
using c10::IValue;
using c10::Symbol;
using c10::TypePtr;
using torch::jit::Block;
using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;
using GraphPtr = std::shared_ptr<Graph>;

// Flat, because a heap block for each node of a large graph makes every pass wait for memory.
template <typename Key, typename T>
struct FlatMap : ska::flat_hash_map<Key, T> {
  bool contains(Key key) const { return this->count(key) != 0; }
};
template <typename T>
using NodeMap = FlatMap<const Node*, T>;
template <typename T>
using ValueMap = FlatMap<const Value*, T>;

/// Visits `node`, then the nodes of its blocks at any depth, in program order.
template <typename Visit>
void walk(Node* node, const Visit& visit) {
  visit(node);
  for (Block* block : node->blocks()) {
    for (Node* nested : block->nodes()) walk(nested, visit);
  }
}

template <typename Visit>
void walk(Block* block, const Visit& visit) {
  for (Node* node : block->nodes()) walk(node, visit);
}

/// Visits every value that `node` or its blocks use, their own values included.
template <typename Visit>
void walk_operands(Node* node, const Visit& visit) {
  walk(node, [&](Node* nested) {
    for (Value* input : nested->inputs()) visit(input);
    for (Block* block : nested->blocks()) {
      for (Value* output : block->outputs()) visit(output);
    }
  });
}

inline bool is_one_of(const Node* node, std::initializer_list<Symbol> kinds) {
  return std::ranges::find(kinds, node->kind()) != kinds.end();
}

/// The executor's profiling nodes pass their input on.
inline bool is_profile(const Node* node) {
  return is_one_of(node, {prim::profile, prim::profile_ivalue});
}

/// The node of `block` that is `node` or holds it; null if there is none.
Node* ancestor_in(const Block* block, Node* node);

/// The innermost block that holds all of the nodes, of which there is at least one.
Block* common_block(const std::vector<Node*>& nodes);

/// Whether the node always gives a view of its input.
bool is_view(const Node* node);

/// Whether a block returns the value, or it goes into a tuple, as results do.
bool is_returned(const Value* value);

bool is_tensor(const Value* value);

/// Whether a value of the type can be, or hold, a tensor.
bool holds_tensors(const TypePtr& type);

/// Whether a value of the type can be, or hold, a list, dict or object.
bool holds_containers(const TypePtr& type);

/// Tensors, numbers, strings and devices, and optionals, lists and unnamed tuples of those.
bool is_plain(const TypePtr& type);

/// "model.py:12", or nothing if the node has no source.
std::string source_line(const Node* node);

/// Whether the node runs its body later, or on another thread. TorchScript keeps that body as a
/// graph of its own. The fuser opens it into a block, which every pass then treats like any other.
inline bool is_deferred_call(const Node* node) {
  return is_one_of(node, {prim::fork, prim::awaitable});
}

/// The body of a deferred call that has not been opened; null for any other node.
inline Graph* closed_body(Node* node) {
  const bool closed = is_deferred_call(node) && node->hasAttribute(attr::Subgraph);
  return closed ? node->g(attr::Subgraph).get() : nullptr;
}

/// Turns the blocks of opened deferred calls into graphs again, so that TorchScript can run them.
void close_deferred_calls(Block* block);

/// Visits a value and then, at any depth, its elements and attributes.
void walk_parts(const IValue& value, const std::function<void(const IValue&)>& visit);

}  // namespace braid::fuser
