#pragma once

#include "codegen/math/pack.h"
#include "ir/dtype.h"

namespace braid::codegen::math {

/// Converts as eager does on x86. Float16 and bfloat16 are their bits, and pass through float32.
Pack cast(Pack x, ir::DType from, ir::DType to);

}  // namespace braid::codegen::math
