#pragma once

#include "fuser/explain/explain.h"

namespace braid::fuser {

/// Gives the time and shapes of each op that ran in PyTorch to the unfused entry that it ran for.
void add_op_times(Explanation& explanation, const std::vector<Recording::Op>& ops);

}  // namespace braid::fuser
