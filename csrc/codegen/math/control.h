#pragma once

#include <vector>

#include <llvm/ADT/STLFunctionalExtras.h>

#include "codegen/math/pack.h"

// Branches and loops for formulas on packs.

namespace braid::codegen::math {

using Packs = std::vector<Pack>;

/// The `usual` values, unless `condition` holds in some lane: then what `instead` computes. That
/// must equal `usual` in the other lanes, so that no result depends on its neighbours.
Packs rarely(Pack condition, const Packs& usual, llvm::function_ref<Packs()> instead);

/// From `start`, replaces the state with `step(state)` until `unfinished(state)` holds in no lane.
Packs repeat_while(const Packs& start, llvm::function_ref<Pack(const Packs&)> unfinished,
                   llvm::function_ref<Packs(const Packs&)> step);

/// Applies `function` to one lane at a time in a loop, which keeps seldom-used code small. The
/// results have the types of `results`, whose values are overwritten.
Packs lane_by_lane(const Packs& operands, Packs results,
                   llvm::function_ref<Packs(const Packs&)> function);

/// Calls the C library's function of that name on each lane of float64 operands.
Pack call_libm(const char* name, const Packs& operands);

}  // namespace braid::codegen::math
