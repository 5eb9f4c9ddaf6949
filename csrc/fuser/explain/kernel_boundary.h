#pragma once

#include "fuser/explain/explain.h"
#include "fuser/partition/aliases.h"

namespace braid::fuser {

/// Fills in each kernel's inputs and outputs from its nodes, so that the nodes between the two are
/// what it replaced: its own, and the views and size arithmetic that it folded into its indexing.
void name_kernel_boundaries(Explanation& explanation, const Aliases& aliases);

}  // namespace braid::fuser
