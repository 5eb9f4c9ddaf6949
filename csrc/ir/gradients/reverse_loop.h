#pragma once

#include <span>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace braid::ir {

/// The gradient of one Yielded node.
struct YieldGradient {
  Yielded yielded;
  Value gradient;  ///< null if it is zero
  Value value;     ///< the node, or something with its numbers that is cheaper to come by
};

/// Differentiates a Loop with one that takes its steps backwards. It gives terms of the gradients
/// of the values that the loop reads from outside, each beside that value.
std::vector<std::pair<Value, Value>> reverse_loop(Value loop, std::span<const YieldGradient> given);

}  // namespace braid::ir
