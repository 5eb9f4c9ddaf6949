#pragma once

#include <span>
#include <vector>

#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// Evaluates a node that needs no kernel, with torch's own operator where it has one. Throws
/// Unsupported if the node raises, or if its result could differ on a call that the plan accepts.
std::vector<c10::IValue> evaluate_on_host(const torch::jit::Node* node,
                                          std::span<const c10::IValue> inputs, StandIns& stand_ins,
                                          Variables& variables);

/// Runs the node's operator on numbers, variables and real tensors, and gives its only result.
/// Throws Unsupported if it raises.
c10::IValue evaluate_operator(const torch::jit::Node* node, std::span<const c10::IValue> operands,
                              Variables& variables);

}  // namespace braid::runtime
