#pragma once

#include <optional>
#include <span>

#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// Evaluates a question about a tensor's geometry, or about lists of sizes, and leaves the sizes
/// free. It gives nothing for any other node.
std::optional<c10::IValue> evaluate_shape_op(const torch::jit::Node* node,
                                             std::span<const c10::IValue> inputs,
                                             const StandIns& stand_ins, Variables& variables);

}  // namespace braid::runtime
