#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// The widest stride that shuffles serve better than single loads and stores.
constexpr int64_t kMaxGroup = 4;
/// A transposition takes so many at once: half a cache line of float32 from each column.
constexpr int64_t kTransposedRows = 2 * kMaxGroup;

/// Whether elements that lie `stride` apart can move as a group.
bool is_groupable(const ir::Size& stride);

/// Writes out a tiny innermost loop, as over x, y, z or r, g, b, when the vector loop steps over
/// it.
void unroll_tiny_loops(Nest& nest);

/// In a pointwise nest, the row loop that follows the memory of an access which the vector loop
/// cuts across; or kNone.
int64_t transposed_loop(const Nest& nest);

/// Unrolls that loop, so that such loads fetch small blocks and transpose them in registers.
/// Returns a nest for the iterations that are left over, if any are.
std::optional<Nest> unroll_transposed_loop(Nest& nest);

/// Joins the loads, and the stores, of neighbouring elements that the vector loop steps over into
/// groups that move as whole vectors.
void group_accesses(Nest& nest, const Schedule& schedule);

}  // namespace braid::schedule
