#pragma once

#include <functional>

#include "fuser/modules/modules.h"

namespace braid::fuser {

/// Runs `calls` as a runtime::Rehearsal.
BRAID_API void rehearse(const std::function<void()>& calls);

/// A module with the same methods and plans, and state of its own that plans cannot tell from the
/// original's.
BRAID_API Module understudy_of(const Module& module);

}  // namespace braid::fuser
