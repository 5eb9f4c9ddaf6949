#pragma once

#include <optional>

#include "schedule/nest.h"

namespace braid::schedule {

/// Whether the nest exponentiates rows whose maximum it takes.
bool is_softmax(const Nest& nest);

/// If the nest, an epilogue, stores nothing but the softmax of `where(column <= row % n, x, -inf)`:
/// n.
std::optional<ir::Size> causal_period(const Nest& nest);

}  // namespace braid::schedule
