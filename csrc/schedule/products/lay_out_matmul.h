#pragma once

#include "schedule/products/product_builder.h"

namespace braid::schedule {

/// A MatMul's operands as a Product. The right one is packed unless it is used too little to repay
/// it.
ir::Value lay_out_matmul(const ProductBuilder& builder, ir::Value a, ir::Value b,
                         ir::Value bias = {});

}  // namespace braid::schedule
