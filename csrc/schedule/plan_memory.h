#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Gives each temporary its offset in the arena. Memory is reused from the launch after its last
/// use, lowest address first, so that the same few cache lines stay hot.
void plan_memory(Schedule& schedule);

}  // namespace braid::schedule
