#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// The widest stride that shuffles serve better than single loads and stores.
constexpr int64_t kMaxGroup = 4;

/// Writes out a tiny innermost loop, as over x, y, z or r, g, b, when the vector loop steps over
/// it.
void unroll_tiny_loops(Nest& nest);

/// Joins the loads, and the stores, of neighbouring elements that the vector loop steps over into
/// groups that move as whole vectors.
void group_accesses(Nest& nest, const Schedule& schedule);

}  // namespace braid::schedule
