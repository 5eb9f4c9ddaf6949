#pragma once

#include <string>

#include "schedule/products/product_plan.h"

namespace braid::schedule {

/// Once its kernels are chosen, this shows them, and the blocks of a typical call.
std::string print(const ProductPlan& plan, int64_t threads);

}  // namespace braid::schedule
