#pragma once

#include <functional>

#include "schedule/schedule.h"

namespace braid::schedule {

/// Computes some constants of a graph, and returns where each of them lies.
using EvaluateConstants =
    std::function<std::vector<const void*>(const ir::Graph&, const std::vector<ir::Value>&)>;

/// From what a program computes to launches of fused, vectorised steps over one arena. Halfway,
/// `evaluate` is asked for the work that need be done only once, such as packing the weights.
Schedule make_schedule(const ir::Graph& graph, const Config& config,
                       const EvaluateConstants& evaluate);

/// A schedule whose outputs are the constants that `evaluate` was asked for.
Schedule schedule_constants(const ir::Graph& graph, const std::vector<ir::Value>& constants,
                            const Config& config);

}  // namespace braid::schedule
