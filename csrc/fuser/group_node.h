#pragma once

#include <mutex>

#include "fuser/explain/idle_watch.h"
#include "fuser/settings.h"
#include "runtime/group.h"

// The node that stands for a group, and the operator that runs it. A node made here has the
// attribute Subgraph and the subgraph's inputs and outputs; saving/saved_input.h tells of the
// others.
namespace braid::fuser {

/// What all copies of one node share. It lives as long as the last graph or executor that has one.
class SharedGroup {
 public:
  SharedGroup(GraphPtr subgraph, CompileOptions options, Hooks::Call hook = nullptr)
      : subgraph_(std::move(subgraph)), options_(std::move(options)), hook_(hook) {}

  const GraphPtr& subgraph() const { return subgraph_; }
  const CompileOptions& options() const { return options_; }
  /// What runs in place of each call, if anything.
  Hooks::Call hook() const { return hook_; }

  /// Made on first use, so that a graph that is only looked at pays nothing.
  runtime::Group& runner();

  /// Before the first call, puts the group under the watch of the graph that holds it.
  void join_watch_of(Graph& graph);
  void run(torch::jit::Stack& stack);

 private:
  GraphPtr subgraph_;
  CompileOptions options_;
  Hooks::Call hook_;
  std::once_flag made_;
  std::optional<runtime::Group> runner_;
  std::once_flag joined_;
  std::shared_ptr<IdleWatch> watch_;
};

using GroupPtr = std::shared_ptr<SharedGroup>;

/// Lets TorchScript run and load groups of this kind. Call it only while the library loads.
void register_group_kind(const std::string& kind);

bool is_group(const Node* node);

/// The group nodes of a graph, of its control flow and of its deferred calls, in order.
std::vector<Node*> groups_in(Graph& graph);

/// A node with an empty subgraph, not yet in a block.
Node* create_group(Graph& graph, const Settings& settings);

/// Throws if the node is a loaded one whose saved form is damaged.
GroupPtr group_of(const Node* node);

}  // namespace braid::fuser
