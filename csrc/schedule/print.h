#pragma once

#include <string>

#include "schedule/schedule.h"

namespace braid::schedule {

std::string print(const Nest& nest);
std::string print(const Schedule& schedule);

}  // namespace braid::schedule
