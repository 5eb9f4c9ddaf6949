#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Merges each nest with its producers, with nests that read the same memory, and with a small
/// independent neighbour of the same shape. Buffers that nothing loads any more disappear.
void fuse_nests(Schedule& schedule);

}  // namespace braid::schedule
