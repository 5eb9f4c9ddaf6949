#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Completes each fused product's plan: its kernels, the form of its epilogue, and the layout of
/// the blocks that it holds in scratch.
void plan_products(Schedule& schedule, const Config& config);

}  // namespace braid::schedule
