#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Chooses each nest's vector loop and unrolling, epilogues included. A strided operand that a nest
/// reads many times over is made contiguous by a step of its own.
void vectorize(Schedule& schedule, const Config& config);

}  // namespace braid::schedule
