#pragma once

#include <memory>

#include "ir/graph.h"

namespace braid::schedule {

/// Products of one input with several constant matrices, such as Q, K and V, become one product
/// with the matrices side by side. Every bit of the weights and biases is kept.
std::unique_ptr<ir::Graph> merge_siblings(const ir::Graph& graph);

}  // namespace braid::schedule
