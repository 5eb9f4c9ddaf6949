#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Chooses each nest's vector loop, unrolling and task size, epilogues included. A strided operand
/// that a nest reads many times over is made contiguous by a step of its own.
void vectorize(Schedule& schedule, const Config& config);

/// Roughly how many cycles one thread takes over a vectorised nest.
int64_t estimate_cycles(const Nest& nest);

}  // namespace braid::schedule
