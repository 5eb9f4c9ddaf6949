#pragma once

#include <memory>

#include "schedule/schedule.h"

namespace braid::schedule {

/// Lets threads share a scatter that adds many terms to a small table. Each adds its part of them
/// to a table of its own, and those are summed.
std::unique_ptr<ir::Graph> share_scatters(const ir::Graph& graph, const Config& config);

}  // namespace braid::schedule
