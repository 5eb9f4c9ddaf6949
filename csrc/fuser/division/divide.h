#pragma once

#include "fuser/graphs.h"
#include "runtime/group.h"

namespace braid::fuser {

/// The runtime::Divide of every group. Only a call can tell a mask from an index, or that an op
/// will be refused, so the fuser cannot do this ahead.
runtime::Division divide(Graph& subgraph, const Node* node, runtime::Between between,
                         const CompileOptions& options);

}  // namespace braid::fuser
