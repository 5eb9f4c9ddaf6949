#pragma once

#include <string>
#include <unordered_set>

#include "fuser/partition/aliases.h"
#include "fuser/partition/variation.h"
#include "fuser/settings.h"

namespace braid::fuser {

enum class Placement : uint8_t {
  Outside,
  Inside,   ///< tensor work, which needs a group
  Either,   ///< sizes, scalars and checks: at home in a group or between two, so never adds one
  Builder,  ///< makes or grows a list or tuple: like Either, and belongs next to its reader
  Copied,   ///< constants, quantised weights and tensors made of sizes, repeated at each use
};

struct Verdict {
  Placement placement;
  std::string reason;  ///< for Outside
};

using NodeSet = std::unordered_set<const Node*>;

/// Where each node of a graph may run. A prim::If or prim::Loop that is not Outside joins a group
/// whole.
class Placements {
 public:
  Placements(Graph& graph, const Aliases& aliases, const Settings& settings,
             const NodeSet& out_of_range = {});

  const Verdict& operator[](const Node* node) const { return verdicts_.at(node); }

 private:
  void place_block(Block* block);
  Verdict place(Node* node);
  Verdict place_op(Node* node);
  Verdict place_branch(Node* node);
  Verdict place_loop(Node* node);
  Verdict place_whole(Node* node);
  std::optional<std::string> option_against(const Node* node) const;
  bool is_decided_by_loop_step(const Node* node) const;
  bool makes_size_tensor(Node* node);
  bool expands_weight(const Node* node);
  bool has_tensor_work(Node* node) const;

  const Aliases& aliases_;
  const Settings& settings_;
  NodeSet out_of_range_;
  std::unordered_set<const Block*> cold_;
  NodeMap<Verdict> verdicts_;
  Variation variation_;
  NodeSet expanded_weights_;
  ValueMap<int> size_tensors_;  ///< each with the number of nodes that compute it from sizes
};

}  // namespace braid::fuser
