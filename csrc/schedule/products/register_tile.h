#pragma once

#include <algorithm>
#include <numeric>

#include "ir/product_layout.h"
#include "schedule/target.h"
#include "support/arithmetic.h"

// The shape of the block of a result that the micro-kernel keeps in registers.

namespace braid::schedule {

/// How often the micro-kernel's loop over the depth is unrolled. Four steps make the loop's own
/// instructions a few percent of the whole.
inline constexpr int64_t kDepthUnroll = 4;

/// The depth is cut at multiples of this, which keeps each multiply-add's terms together.
inline int64_t depth_unit(const ir::ProductLayout& layout) {
  return std::lcm(kDepthUnroll, layout.multiply_add->depth);
}

/// The rows of the result that the micro-kernel computes at once.
inline int64_t tile_rows(const Target& target, const ir::ProductLayout& layout) {
  // Each row of a needs a pointer, and x86 has 15 general registers. The Dot form also needs one
  // for each of its columns of b.
  constexpr int64_t kMostRows = 8;
  constexpr int64_t kMostDotRows = 6;

  const int64_t registers = target.vector_registers;
  if (layout.form == ir::ProductLayout::Form::Dot) {
    // A row takes a vector of a and an accumulator for each column; one register holds b.
    return std::clamp<int64_t>((registers - 1) / (layout.width + 1), 1, kMostDotRows);
  }
  // A row takes `vectors` accumulators; as many registers hold a row of b, and one holds a.
  const int64_t vectors = layout.width / target.lanes(layout.multiply_add->sum);
  const int64_t rows = std::min((registers - vectors - 1) / vectors, kMostRows);
  return std::max(round_down(rows, layout.multiply_add->rows), layout.multiply_add->rows);
}

}  // namespace braid::schedule
