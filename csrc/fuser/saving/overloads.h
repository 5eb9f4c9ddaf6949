#pragma once

#include <string>

#include "fuser/graphs.h"

// A node holds only its op's name, and torch runs the first overload that its inputs fit. Another
// version of torch may have more overloads, list them in another order, or give one more arguments.
namespace braid::fuser {

/// "Tensor" for aten::add.Tensor. Empty for a default overload, and for a node with no operator.
std::string overload_name(const Node* node);

/// Changes a node's inputs, if need be, so that torch runs this overload: it adds the defaults of
/// missing arguments, and casts the others to their declared types. False if that is not enough.
bool select_overload(Node* node, const std::string& overload);

}  // namespace braid::fuser
