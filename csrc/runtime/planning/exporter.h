#pragma once

#include <span>

#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// Ends the walk: records in the plan how to assemble `outputs`, and makes the storages behind
/// them, and the writes to inputs, the results of the IR graph.
void export_results(std::span<const c10::IValue> outputs, StandIns& stand_ins,
                    UnfinishedPlan& plan);

}  // namespace braid::runtime
