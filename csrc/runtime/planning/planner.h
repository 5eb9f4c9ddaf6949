#pragma once

#include "runtime/planning/variables.h"
#include "runtime/weights.h"
#include "support/compile_options.h"

namespace braid::runtime {

struct WalkOptions {
  Rounding rounding;
  bool rolls_loops;  ///< those over many steps, or over a number that varies
};

/// Walks the subgraph with a call's arguments, lowering its tensor ops and evaluating all else,
/// into the variables' plan. That ends with a refusal if something cannot be lowered.
void walk_subgraph(const Subgraph& subgraph, const Signature& signature, const Weights& weights,
                   const WalkOptions& options, Variables& variables);

}  // namespace braid::runtime
