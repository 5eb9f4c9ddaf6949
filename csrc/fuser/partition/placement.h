#pragma once

#include <string>
#include <unordered_set>

#include "fuser/partition/aliases.h"
#include "fuser/settings.h"

namespace braid::fuser {

enum class Placement : uint8_t {
  Outside,
  Inside,   ///< tensor work, which needs a group
  Either,   ///< sizes, scalars and checks: at home in a group or between two, so never adds one
  Builder,  ///< makes or grows a list or tuple: like Either, and belongs next to its reader
  Copied,   ///< constants and tensors made of sizes, repeated wherever they are used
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
  /// What a host value, or a tensor's metadata, depends on. Each includes those before it.
  enum class Source : uint8_t { Structure, Sizes, Call, LoopStep };

  void place_block(Block* block);
  Verdict place(Node* node);
  Verdict place_op(Node* node);
  Verdict place_branch(Node* node);
  Verdict place_loop(Node* node);
  Verdict place_whole(Node* node);
  void place_loop_body(Node* loop, Source step);
  std::optional<std::string> option_against(const Node* node) const;
  bool is_decided_by_loop_step(const Node* node) const;
  bool makes_size_tensor(Node* node);
  bool has_tensor_work(Node* node) const;
  Source source_of(const Value* value) const;
  Source source_of(at::ArrayRef<Value*> values) const;
  void set_source(const Value* value, Source source);

  const Aliases& aliases_;
  const Settings& settings_;
  NodeSet out_of_range_;
  std::unordered_set<const Block*> cold_;
  NodeMap<Verdict> verdicts_;
  ValueMap<Source> sources_;
  ValueMap<int> size_tensor_costs_;  ///< nodes that a copy takes
};

}  // namespace braid::fuser
