#pragma once

#include "ir/graph.h"

namespace braid::ir {

/// The gradient of one float operand of an Elementwise node, given the node's own. Null is zero.
Value operand_gradient(Value result, size_t operand, Value gradient);

/// -1, 0 or 1, and 0 for a NaN.
Value sign(Value x);

}  // namespace braid::ir
