#pragma once

#include <memory>

#include "ir/graph.h"

namespace braid::schedule {

/// Makes each output an owned Copy, placed right after the value that it copies and so before any
/// later write. `lower` needs that, and drops the copies that it can.
std::unique_ptr<ir::Graph> copy_outputs(const ir::Graph& graph);

}  // namespace braid::schedule
