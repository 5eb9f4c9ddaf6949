#pragma once

#include <memory>

#include "ir/graph.h"

namespace braid::schedule {

/// Local rewrites that let more work share a loop: tiny reductions are written out, elementwise
/// work moves into the pieces of a concatenation, and a write that the next one hides is dropped.
std::unique_ptr<ir::Graph> simplify(const ir::Graph& graph);

}  // namespace braid::schedule
