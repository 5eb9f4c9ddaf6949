#pragma once

#include "fuser/settings.h"

namespace braid::fuser {

/// Stores the constant weights of an inlined graph in `settings.precision`, and has the inputs that
/// calibration saw pass through bytes. The ops stay the same, and read their weights from
/// braid::dequantize.
void lower_precision(const GraphPtr& graph, const Settings& settings);

}  // namespace braid::fuser
