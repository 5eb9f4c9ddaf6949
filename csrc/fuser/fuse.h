#pragma once

#include "fuser/settings.h"

namespace braid::fuser {

/// The whole pass: a copy of `source` with its groups formed. Takes linear time.
GraphPtr fused_copy(Graph& source, const Settings& settings);

/// As fused_copy, and torch.jit.save keeps the groups.
GraphPtr saveable_fused_copy(Graph& source, const Settings& settings);

/// The groups cannot be saved, which the executor's graphs never are.
BRAID_API void fuse_in_place(Graph& graph, const Settings& settings);

}  // namespace braid::fuser
