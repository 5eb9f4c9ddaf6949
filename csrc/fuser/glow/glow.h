#pragma once

#include "fuser/group_node.h"
#include "fuser/settings.h"

// What only torch_glow's switches ask for.
namespace braid::fuser {

/// Writes each top-level node, with the index that the index options know it by, to stdout.
void print_node_indices(Graph& graph);

/// Replaces in-place ops on tensors that nothing else has seen by their pure forms, without
/// changing a result. The back end has no need of this; torch_glow's users look for the pure kinds.
void remove_mutation(Graph& graph, const Settings& settings);

/// Logs, for each kind, how many nodes there are, and how many of them are supported and fused.
void log_operator_inventory(Graph& fused);

/// Runs a group, and its original ops on copies of the inputs, and logs how the two compare.
void run_and_compare(SharedGroup& group, torch::jit::Stack& stack);

}  // namespace braid::fuser
