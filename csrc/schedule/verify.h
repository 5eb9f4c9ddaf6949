#pragma once

#include <optional>
#include <string>

#include "ir/sizes/binding.h"
#include "schedule/schedule.h"

namespace braid::schedule {

/// The first thing that would go wrong if a finished schedule ran at these sizes: an access out of
/// bounds, a read of what is not yet or no longer there, a race within a launch, or two live
/// temporaries that overlap. It visits every element, so it is for tests.
std::optional<std::string> find_fault(const Schedule& schedule, const ir::Binding& sizes);

}  // namespace braid::schedule
