#pragma once

#include "ir/graph.h"

namespace braid::ir {

/// Checks a node's dtypes, shapes and bounds against its operands. A failure is a broken invariant
/// whose message shows the node. Kernels are memory-safe because every node passes this.
void verify(const Node& node);

}  // namespace braid::ir
