#pragma once

#include "schedule/products/product_plan.h"

namespace braid::schedule {

/// The product's epilogue, if the micro-kernel can do all of it.
std::optional<RegisterEpilogue> as_register_epilogue(const Product& product);

}  // namespace braid::schedule
