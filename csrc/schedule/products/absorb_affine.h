#pragma once

#include <memory>

#include "ir/graph.h"

namespace braid::schedule {

/// Makes a vector added along a product's channels its bias, and folds a constant scale after a
/// convolution, which is what batch norm is, into the weights.
std::unique_ptr<ir::Graph> absorb_affine(const ir::Graph& graph);

}  // namespace braid::schedule
