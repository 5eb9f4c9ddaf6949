#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Sorts the steps into launches: sets of independent steps, with a barrier between one and the
/// next. A step joins the latest launch if it can. It goes further back only while that keeps
/// little memory alive for longer.
void assign_launches(Schedule& schedule);

}  // namespace braid::schedule
