#pragma once

#include "fuser/partition/placement.h"

namespace braid::fuser {

/// Writes `graph` into `target`, which has its inputs and nothing else. Every block is partitioned,
/// and each group is one node.
void form_groups(Graph& graph, const Aliases& aliases, const Placements& placements,
                 const Settings& settings, Graph& target);

}  // namespace braid::fuser
