#pragma once

#include <memory>
#include <vector>

#include "ir/graph.h"

namespace braid::schedule {

/// The values to compute once, when the plan is made: packed weights, and small results of weights
/// and constant sizes that would otherwise need a kernel.
std::vector<ir::Value> choose_constants(const ir::Graph& graph);

/// A graph whose outputs are the given constants of `graph`.
std::unique_ptr<ir::Graph> extract_constants(const ir::Graph& graph,
                                             const std::vector<ir::Value>& constants);

/// `graph`, reading each constant from the contiguous memory at the same index.
std::unique_ptr<ir::Graph> bind_constants(const ir::Graph& graph,
                                          const std::vector<ir::Value>& constants,
                                          const std::vector<const void*>& memory);

}  // namespace braid::schedule
