#pragma once

#include "schedule/loops/dependence.h"
#include "schedule/target.h"

// The cost model of a vectorised nest. Its unit is one vector instruction.

namespace braid::schedule {

/// Whether a nest repays a kernel, or a launch, that is made for its strides.
bool is_large(int64_t iterations);
inline bool is_large(const Nest& nest) { return is_large(nest.iterations().typical()); }

/// One vector of the widest float that varies along the loop; of the widest integer if none does.
int64_t lanes_along(const Nest& nest, const Dependence& dependence, int64_t loop,
                    const Target& target);

/// What must be done for each vector of the loop, and cannot be hoisted out of it.
int64_t cost_inside(const Nest& nest, const Dependence& dependence, int64_t loop);

/// What a load adds to one vector, if its lanes lie `stride` apart.
int64_t move_cost(const ir::Size& stride, int64_t lanes);

/// What lane-by-lane moves and shuffles add to one vector.
int64_t scatter_cost(const Nest& nest, const Dependence& dependence, int64_t loop, int64_t lanes);

/// The cost of one element at typical sizes, if the loop is the vector loop.
double cost_along(const Nest& nest, const Dependence& dependence, int64_t loop,
                  const Target& target);

}  // namespace braid::schedule
