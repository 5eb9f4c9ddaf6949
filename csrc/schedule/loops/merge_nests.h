#pragma once

#include <optional>

#include "schedule/schedule.h"

namespace braid::schedule {

/// One nest that does `first` and then `second`, with what `second` loads from `first` passed in
/// registers; or nothing, if some iteration would depend on another.
///
/// The loops are matched through a buffer that both nests walk, and split where only one of them
/// has a boundary. A nest may lack the other's reduced loops: its work is then done once a row.
std::optional<Nest> merge_nests(Nest first, Nest second, const Schedule& schedule);

}  // namespace braid::schedule
