#pragma once

#include "runtime/plan.h"
#include "runtime/weights.h"
#include "support/compile_options.h"

namespace braid::runtime {

/// Lowers the subgraph for a call's arguments, and compiles the result. What cannot be compiled
/// gives a plan with a refusal.
Plan make_plan(const Subgraph& subgraph, Signature& signature, const CompileOptions& options,
               const Weights& weights);

}  // namespace braid::runtime
