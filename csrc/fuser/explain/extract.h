#pragma once

#include <string>
#include <vector>

#include "fuser/modules/modules.h"

namespace braid::fuser {

using Names = std::vector<std::string>;

/// The nodes that lead from the named inputs to the named outputs, in order. Writes that the
/// outputs observe count, and control flow between the two comes whole. Throws
/// std::invalid_argument for an unknown name.
BRAID_API std::vector<Node*> nodes_between(Graph& graph, const Names& inputs, const Names& outputs);

/// Those nodes as a module, with the constants that they need. Any other value that they need is an
/// input after the named ones.
BRAID_API Module module_between(Graph& graph, const Names& inputs, const Names& outputs);

}  // namespace braid::fuser
