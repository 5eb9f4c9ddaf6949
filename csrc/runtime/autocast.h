#pragma once

#include <torch/csrc/jit/ir/ir.h>

#include "ops/call.h"

namespace braid::runtime {

/// The dtype that CPU autocast lowers to on this thread, if it is on.
std::optional<c10::ScalarType> autocast_dtype();

/// Casts the call's tensors as CPU autocast, if it is on, does before the node's op. Throws
/// Unsupported for an op whose inner steps autocast would change.
void apply_autocast(const torch::jit::Node* node, ops::Call& call);

}  // namespace braid::runtime
