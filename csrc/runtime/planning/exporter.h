#pragma once

#include <span>

#include "runtime/planning/tape.h"

namespace braid::runtime {

/// Ends the walk: records in the plan how to assemble `outputs`, and makes the storages behind
/// them, and the writes to inputs, the results of the IR graph.
void export_results(std::span<const c10::IValue> outputs, const Tape& tape, StandIns& stand_ins,
                    UnfinishedPlan& plan);

/// Ends a backward walk. Whatever else the group does, it did in the forward call.
void export_gradients(std::span<const c10::IValue> gradients, StandIns& stand_ins,
                      UnfinishedPlan& plan);

}  // namespace braid::runtime
