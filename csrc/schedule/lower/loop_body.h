#pragma once

#include <memory>
#include <vector>

#include "ir/graph.h"

namespace braid::schedule {

/// One step of a loop, as a graph of its own whose outputs are the loop's yields.
struct LoopBody {
  std::unique_ptr<ir::Graph> graph;
  /// What the outer graph has for each input slot: the States first, and then Elements and values
  /// that no step changes.
  std::vector<ir::Value> inputs;
  ir::Origins origins;  ///< of all its nodes
};

LoopBody extract_body(ir::Value loop);

}  // namespace braid::schedule
