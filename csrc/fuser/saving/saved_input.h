#pragma once

#include "fuser/group_node.h"

// torch.jit.save drops a node's attributes, so a saveable group also takes its saved form as a
// first, constant input. A loaded node has only that, and one output: its result, a tuple of its
// results, or None.
namespace braid::fuser {

/// The schema of such a node, after its kind. The saved input is (program, weights, []). The empty
/// list's element type is the result type: that is how a call in the saved source gets one.
constexpr std::string_view kSavedSchema = ".saved((Tensor, w, t[]) saved, ...) -> t";

/// Gives each group of the graph its saved input.
void make_groups_saveable(Graph& graph);

/// The group that a loaded node stands for. Throws c10::Error if its saved form is damaged.
GroupPtr load_group(const Node* node);

}  // namespace braid::fuser
