#pragma once

#include "fuser/graphs.h"

namespace braid::fuser {

/// Whether a plan is likely to run the loop as one, at any number of steps. The planner has the
/// last word, and runs the original ops if this was wrong. So it says no to the common kinds of
/// loop that do better outside a group, with their bodies fused.
bool can_roll(Node* loop);

}  // namespace braid::fuser
