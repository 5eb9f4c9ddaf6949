#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include "ops/call.h"
#include "runtime/modes.h"

namespace braid::runtime {

/// Casts the call's tensors as CPU autocast, if it is on, does before the node's op. Throws
/// Unsupported for an op whose inner steps autocast would change.
void apply_autocast(const Modes& modes, const torch::jit::Node* node, ops::Call& call);

}  // namespace braid::runtime
