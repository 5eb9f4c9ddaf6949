#include "schedule/products/micro_kernel.h"

#include <algorithm>
#include <numeric>

#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

// Each row of a needs a pointer, and x86 has 15 general registers. The Dot form also needs one for
// each of its columns of b.
constexpr int64_t kMostRows = 8;
constexpr int64_t kMostDotRows = 6;

}  // namespace

int64_t depth_unit(const ir::MultiplyAdd& way) { return std::lcm(kDepthUnroll, way.depth); }

int64_t strip_rows(const Target& target, const ir::ProductLayout& layout) {
  const int64_t registers = target.vector_registers - layout.multiply_add->spare_registers;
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
