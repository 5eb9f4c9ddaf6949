#pragma once

#include <string>

#include "schedule/schedule.h"

namespace braid::schedule {

std::string print(const Nest& nest);
/// Products show the blocks that so many threads would take at typical sizes.
std::string print(const Schedule& schedule, int64_t threads = 1);

}  // namespace braid::schedule
