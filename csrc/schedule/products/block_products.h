#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Cuts each pipeline into tasks that fit the caches and keep the threads busy, and gives the
/// epilogues' tiles their row stride.
void block_products(Schedule& schedule, const Config& config);

}  // namespace braid::schedule
