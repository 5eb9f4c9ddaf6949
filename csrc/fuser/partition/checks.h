#pragma once

#include <string>
#include <unordered_set>

#include "fuser/settings.h"

// A trace follows one side of each Python branch. A check keeps the branch's condition in the
// graph, and warns when a call would have gone the other way. It is spelt in plain TorchScript, as
// an `if` around a `warn`, so every host and every saved file can run it.
namespace braid::fuser {

/// Adds a check of the bool `holds`, just after the node that makes it. `subject` says what
/// differs from the example if it is false, such as "the argument 'causal'".
BRAID_API void add_check(Value* holds, const std::string& subject, const std::string& file,
                         size_t line);

/// Whether the node is the `warn` of a check.
bool is_check_warning(const Node* node);

/// A graph's checks, and the top-level nodes that serve nothing else.
std::unordered_set<const Node*> checking_nodes(const Graph& graph);

}  // namespace braid::fuser
