#pragma once

#include <mutex>

#include "fuser/settings.h"
#include "runtime/group.h"

// The node that stands for a group, and the operator that runs it.
//
// A node made here has the attribute Subgraph and the subgraph's inputs and outputs. torch.jit.save
// drops attributes, so a saveable node also takes its saved form as a first, constant input. A
// loaded node has only that, and one output: its result, a tuple of its results, or None.
namespace braid::fuser {

/// What all copies of one node share. It lives as long as the last graph or executor that has one.
class SharedGroup {
 public:
  SharedGroup(GraphPtr subgraph, CompileOptions options, bool compares = false)
      : subgraph_(std::move(subgraph)), options_(options), compares_(compares) {}

  const GraphPtr& subgraph() const { return subgraph_; }
  const CompileOptions& options() const { return options_; }
  /// Whether each call is also checked against TorchScript, as torch_glow can ask.
  bool compares() const { return compares_; }

  /// Made on first use, so that a graph that is only looked at pays nothing.
  runtime::Group& runner();

 private:
  GraphPtr subgraph_;
  CompileOptions options_;
  bool compares_;
  std::once_flag made_;
  std::optional<runtime::Group> runner_;
};

using GroupPtr = std::shared_ptr<SharedGroup>;

/// Registers braid::FusionGroup and glow::FusionGroup with TorchScript, once.
void register_group_operators();

bool is_group(const Node* node);

/// A node with an empty subgraph, not yet in a block.
Node* create_group(Graph& graph, const Settings& settings);

/// Throws if the node is a loaded one whose saved form is damaged.
GroupPtr group_of(const Node* node);

/// Gives each group of the graph its saved form.
void make_groups_saveable(Graph& graph);

}  // namespace braid::fuser
