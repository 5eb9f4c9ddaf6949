#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Gives each stage a buffer, a layout and a step of its own. Products must be ir::Products, and
/// each output an owned Copy that nothing else uses.
Schedule lower(const ir::Graph& graph);

}  // namespace braid::schedule
