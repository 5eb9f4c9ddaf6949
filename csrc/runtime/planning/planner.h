#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "runtime/group.h"
#include "runtime/plan.h"

namespace braid::runtime {

/// Walks the subgraph with a call's arguments, lowering its tensor ops into `graph` and evaluating
/// all else. The plan lacks only its executable. What cannot be lowered gives a plan with a
/// refusal.
std::unique_ptr<Plan> plan_call(const Subgraph& subgraph, const Signature& signature,
                                const CompileOptions& options,
                                std::optional<std::vector<Overlap>> overlaps, ir::Graph& graph);

}  // namespace braid::runtime
