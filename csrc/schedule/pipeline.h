#pragma once

#include <memory>

#include "schedule/schedule.h"

// The two halves of scheduling. Between them the caller may compute the graph's constants and bind
// them, with "schedule/rewrite/constants.h".

namespace braid::schedule {

/// From what the program computes to how: algorithms, packing and padding, still as IR.
std::unique_ptr<ir::Graph> rewrite(const ir::Graph& graph, const Config& config);

/// From a rewritten graph to launches of fused, vectorised steps over one arena.
Schedule make_schedule(const ir::Graph& graph, const Config& config);

}  // namespace braid::schedule
