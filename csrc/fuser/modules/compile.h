#pragma once

#include "fuser/modules/modules.h"

namespace braid::fuser {

/// Calls a module on each example.
using Calibrate = std::function<void(Module)>;

/// `freeze_and_fuse`, with all that a lower precision needs: the weights' names and, unless
/// `calibrate` is empty, the ranges of their inputs.
BRAID_API Module compile_module(const Module& module, Settings settings,
                                const Calibrate& calibrate);

}  // namespace braid::fuser
