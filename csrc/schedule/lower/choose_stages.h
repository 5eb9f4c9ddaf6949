#pragma once

#include <vector>

#include "ir/uses.h"

namespace braid::schedule {

/// Indexed by node id.
struct Stages {
  /// Computed into a buffer at its place in program order. Other nodes are inlined where used.
  std::vector<bool> is_stage;
  /// The last stage that reads the node, through whatever is inlined into it.
  std::vector<int32_t> last_reader;
};

/// Inlines a node unless that would repeat work or make one expression too large. Erring towards
/// stages is cheap, since loop fusion turns most of their buffers back into registers.
Stages choose_stages(const ir::Graph& graph, const ir::Uses& uses);

}  // namespace braid::schedule
