#pragma once

#include <memory>

#include "schedule/schedule.h"

namespace braid::schedule {

/// Turns every MatMul and Convolution into an ir::Product, choosing the algorithm and the panel
/// width. Packing, padding and reordering are ordinary IR: constant folding does them once for
/// weights, and loop fusion makes them part of whatever produces an activation.
std::unique_ptr<ir::Graph> lay_out_products(const ir::Graph& graph, const Config& config);

}  // namespace braid::schedule
