#pragma once

#include "ir/graph.h"
#include "runtime/plan.h"

namespace braid::runtime {

/// What one walk over a subgraph builds up.
struct UnfinishedPlan {
  explicit UnfinishedPlan(Guards& guards) : guards(guards) {}

  Guards& guards;           ///< which all the walks for one plan add to
  Computation computation;  ///< without its executable, which is compiled from `graph`
  ir::Graph graph;
  std::optional<Refusal> refusal;
};

}  // namespace braid::runtime
