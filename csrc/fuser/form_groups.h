#pragma once

#include "fuser/placement.h"

namespace braid::fuser {

/// A copy of `graph` in which every block is partitioned, and each group is one node.
GraphPtr form_groups(Graph& graph, const Aliases& aliases, const Placements& placements,
                     const Settings& settings);

}  // namespace braid::fuser
