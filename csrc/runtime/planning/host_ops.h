#pragma once

#include <span>
#include <vector>

#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// Evaluates a node that needs no kernel, with torch's own operator where it has one. Throws
/// Unsupported if the node raises, or if its result could differ on a call that the plan accepts.
std::vector<Evaluated> evaluate_on_host(const torch::jit::Node* node,
                                        std::span<const Evaluated> inputs, StandIns& stand_ins,
                                        ScalarVariables& variables);

/// Runs the node's operator on real values. Throws Unsupported if it raises.
torch::jit::Stack run_operator(const torch::jit::Node* node, torch::jit::Stack stack);

}  // namespace braid::runtime
