#pragma once

#include <memory>

#include "ir/graph.h"

namespace braid::schedule {

/// Writes out each Dequantize that no product has taken as plain arithmetic. Of a table whose rows
/// are looked up, only those rows are converted.
std::unique_ptr<ir::Graph> expand_dequantize(const ir::Graph& graph);

}  // namespace braid::schedule
