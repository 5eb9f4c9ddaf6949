#pragma once

#include <span>

#include "ir/multiply_add.h"
#include "schedule/target.h"

namespace braid::schedule {

/// Every way to multiply that Braid has. Of two that take the same time, the earlier is preferred.
std::span<const ir::MultiplyAdd> multiply_adds();

bool is_available(const ir::MultiplyAdd& way, const Target& target);

/// How long a product takes on the target, where float32 takes 1.
double relative_time(const ir::MultiplyAdd& way, const Target& target);

}  // namespace braid::schedule
