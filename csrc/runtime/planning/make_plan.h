#pragma once

#include <memory>

#include "engine/constant_pool.h"
#include "runtime/group.h"
#include "runtime/plan.h"

namespace braid::runtime {

/// Interprets the subgraph on a call's arguments, lowering its tensor ops and evaluating all else,
/// and compiles the result. What cannot be compiled gives a plan with a refusal.
std::unique_ptr<Plan> make_plan(const Subgraph& subgraph, Signature& signature,
                                const CompileOptions& options, engine::ConstantPool& constants);

}  // namespace braid::runtime
