#pragma once

#include <string>

#include "ir/graph.h"

namespace braid::ir {

/// One line, such as `%3: f32[2, 4] = add(%1, %2)`.
std::string print(const Node& node);

/// The nodes that the outputs and effects need, then those.
std::string print(const Graph& graph);

/// A word for what the node does, such as "add" or "matmul".
std::string_view kind_name(const Node& node);

}  // namespace braid::ir
