#pragma once

#include <algorithm>

#include "ir/graph.h"
#include "schedule/target.h"

namespace braid::schedule {

/// The rows that a micro-kernel keeps in registers, for panels `width` wide. Beside the
/// accumulators it needs one row of b and one element of a; past eight rows it runs out of address
/// registers.
inline int64_t tile_rows(const Target& target, ir::DType dtype, const ir::Product& layout) {
  const int64_t registers = target.vector_registers;
  if (layout.form == ir::Product::Form::Dot)
    return std::clamp<int64_t>((registers - 1) / (layout.width + 1), 1, 6);
  const int64_t vectors = layout.width / target.lanes(dtype);
  return std::min<int64_t>((registers - vectors - 1) / vectors, 8);
}

}  // namespace braid::schedule
