#pragma once

#include "fuser/modules/modules.h"

namespace braid::fuser {

/// A fused module in which every attribute that the methods only read is a constant. The others
/// stay attributes, under their old names. The result takes over the tensors of `module`, which
/// must be a private copy. Unlike torch's freezing, this rewrites no op and takes linear time.
BRAID_API Module freeze_and_fuse(const Module& module, const Settings& settings);

}  // namespace braid::fuser
