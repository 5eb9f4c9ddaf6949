#pragma once

#include <vector>

#include "schedule/schedule.h"

namespace braid::schedule {

/// Points each strided load that the nest repeats many times at a copy that is contiguous along the
/// vector loop. Returns the nests that make the copies.
std::vector<Nest> repack_reused_loads(Nest& nest, Schedule& schedule);

}  // namespace braid::schedule
