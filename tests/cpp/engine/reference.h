#pragma once

#include <vector>

#include "ir/graph.h"
#include "ir/sizes/binding.h"

namespace braid::testing {

using Numbers = std::vector<double>;

/// Every node's elements, computed from its definition in "ir/graph.h", one at a time and in double
/// precision. Inputs are indexed by slot, and weights are float32.
std::vector<Numbers> interpret(const ir::Graph& graph, const ir::Binding& sizes,
                               const std::vector<Numbers>& inputs);

}  // namespace braid::testing
