#pragma once

#include <memory>

#include "ir/graph.h"

namespace braid::schedule {

/// Replaces each Tracked node with its source, so that views compose and equal values merge again.
std::unique_ptr<ir::Graph> drop_gradient_rules(const ir::Graph& graph);

}  // namespace braid::schedule
