#pragma once

#include <vector>

#include "fuser/partition/placement.h"

namespace braid::fuser {

/// Nodes that run one after the other, in their original order.
struct Segment {
  std::vector<Node*> nodes;
  bool is_group = false;
  /// Outside a group, why each node is there, supposing that its placement allowed it in one.
  std::vector<std::string_view> reasons;
};

/// Orders the nodes of a block into the fewest groups that its dependencies allow (before the size
/// options apply) and the runs of nodes between them, in linear time. Copied nodes are left out.
std::vector<Segment> partition(Block* block, const Aliases& aliases, const Placements& placements,
                               const Settings& settings);

}  // namespace braid::fuser
