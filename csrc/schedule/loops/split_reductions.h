#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Turns a long reduction into partial results over blocks, and a reduction of those, where it has
/// too few rows for the threads or would walk down columns that no cache holds. Expects the nests
/// of `lower`: one store each.
void split_reductions(Schedule& schedule, const Config& config);

}  // namespace braid::schedule
