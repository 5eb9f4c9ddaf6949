#pragma once

#include <cstdint>
#include <optional>

#include "ir/product_layout.h"
#include "schedule/target.h"

namespace braid::schedule {

/// The kernel that matrix products, convolutions and attention share. It keeps a strip of the
/// result in registers: a few rows by the width of a panel. These fields are all that its code
/// depends on.
struct MicroKernel {
  enum class Variant : uint8_t {
    General,                ///< any number of rows
    FewRows,                ///< exactly `rows` rows, and several panels at once
    Finishing,              ///< General, and then clamps and stores each row where it belongs
    FinishingWithResidual,  ///< Finishing, after adding a residual
  };

  ir::ProductLayout::Form form;
  const ir::MultiplyAdd* multiply_add;
  int64_t lanes;
  int64_t width;         ///< of a panel
  int64_t rows;          ///< of a strip
  int64_t panels;        ///< held in registers side by side, which keeps few rows busy
  int64_t members;       ///< of a group of channels, in the Depthwise form
  int64_t least_strips;  ///< that share the work of prefetching the next panel
  int64_t lookahead;     ///< bytes by which b is prefetched into L1, or 0
  bool packed;           ///< the rows of a panel lie one after another
  Variant variant = Variant::General;
  int64_t sliver = width;
  int64_t stretch = 0;  ///< unless it is 0, each tap has this depth and factors of its own
  std::optional<ir::DType> b_terms;
  std::optional<ir::DType> b_scales;  ///< unless all are 1
  bool has_ragged_c = false;          ///< it may end within a panel, so its moves are masked

  ir::DType result_type() const { return stretch != 0 ? ir::DType::Float32 : multiply_add->sum; }
};

/// How often the loop over the depth is unrolled. Four steps make the loop's own instructions a few
/// percent of the whole.
inline constexpr int64_t kDepthUnroll = 4;

/// The most panels that the FewRows variant takes at once. With one row and two vectors a panel,
/// that is the eight sums that two ports with a latency of four keep in flight.
inline constexpr int64_t kMostPanels = 4;

/// Packing reads and writes all of b, which takes about as long as one strip does, and then saves
/// each strip about a sixth of its time. So it repays from six strips of six rows on.
inline constexpr int64_t kRowsToRepayPacking = 36;

/// The depth is cut at multiples of this, which keeps each multiply-add's terms together.
int64_t depth_unit(const ir::MultiplyAdd& way);

/// As many rows as the registers hold.
int64_t strip_rows(const Target& target, const ir::ProductLayout& layout);

}  // namespace braid::schedule
