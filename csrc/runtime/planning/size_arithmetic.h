#pragma once

#include <optional>
#include <span>

#include <ATen/core/symbol.h>

#include "ir/sizes/size.h"

namespace braid::runtime {

/// What TorchScript's op gives for integers, if sizes can express it. A comparison is guarded, and
/// gives 0 or 1. The op must not raise for the call that is being planned.
std::optional<ir::Size> apply_to_sizes(c10::Symbol kind, std::span<const ir::Size> operands);

}  // namespace braid::runtime
