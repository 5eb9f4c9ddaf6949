#pragma once

#include <vector>

#include "fuser/partition/aliases.h"

namespace braid::fuser {

/// The nodes of one block, in program order, and the edges that every new order must keep: data,
/// writes against reads and writes, effects against effects, checks against what they guard, and
/// changes of state against all that could fail before them. There are about as many edges as
/// operands.
struct Dependencies {
  Dependencies(Block* block, const Aliases& aliases);

  /// The place in `nodes` of the one that makes `value` or holds its maker.
  std::optional<size_t> maker_of(Value* value) const;

  Block* block;
  std::vector<Node*> nodes;
  std::vector<std::vector<size_t>> predecessors;

 private:
  NodeMap<size_t> places_;
};

/// Lets no other node move past this one, either way.
void make_fence(Node* node);

}  // namespace braid::fuser
