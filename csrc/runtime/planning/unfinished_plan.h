#pragma once

#include "ir/graph.h"
#include "runtime/plan.h"

namespace braid::runtime {

/// What the walk over a subgraph builds up.
struct UnfinishedPlan {
  Guards guards;
  Computation computation;  ///< without its executable, which is compiled from `graph`
  ir::Graph graph;
  std::optional<Refusal> refusal;
};

}  // namespace braid::runtime
