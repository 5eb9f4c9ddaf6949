#pragma once

#include <span>

#include "ir/sizes/binding.h"
#include "schedule/schedule.h"

namespace braid::schedule {

/// Packs the temporaries into one arena, where those whose launches overlap are apart. It packs
/// them at typical sizes, and keeps only which lies above which: that holds at any sizes.
void plan_memory(Schedule& schedule);

/// Writes each temporary's offset in bytes at its buffer's number, and returns the arena's size.
int64_t place_temporaries(const Schedule& schedule, const ir::Binding& sizes,
                          std::span<int64_t> offsets);

}  // namespace braid::schedule
