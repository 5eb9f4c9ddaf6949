#pragma once

#include "runtime/planning/unfinished_plan.h"
#include "runtime/weights.h"
#include "support/compile_options.h"

namespace braid::runtime {

/// Walks the subgraph with a call's arguments, lowering its tensor ops and evaluating all else. The
/// plan starts with only its overlaps, if they are known to matter. It ends with a refusal if
/// something cannot be lowered.
void walk_subgraph(const Subgraph& subgraph, const Signature& signature,
                   const CompileOptions& options, const Weights& weights, UnfinishedPlan& plan);

}  // namespace braid::runtime
