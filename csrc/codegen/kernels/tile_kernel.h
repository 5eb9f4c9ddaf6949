#pragma once

#include <cstdint>

#include "codegen/jit.h"
#include "ir/product_layout.h"

namespace braid::codegen {

/// The micro-kernel that matrix products, convolutions and attention share.
struct TileKernel {
  enum class Variant : uint8_t {
    General,                ///< any number of rows
    FewRows,                ///< exactly `rows` rows, and several panels at once
    Finishing,              ///< General, and does the Finish in registers, but for its residual
    FinishingWithResidual,  ///< General, and does the whole Finish
  };

  ir::ProductLayout::Form form;
  const ir::MultiplyAdd* multiply_add;
  int64_t lanes;
  int64_t width;         ///< of a panel
  int64_t rows;          ///< held in registers
  int64_t panels;        ///< held in registers side by side, which keeps few rows busy
  int64_t members;       ///< of a group of channels, in the Depthwise form
  int64_t least_strips;  ///< that share the work of prefetching the next panel
  int64_t lookahead;     ///< bytes by which b is prefetched into L1, or 0
  bool packed;           ///< b_stride is the width
  Variant variant = Variant::General;
};

/// The commonest epilogue: add a residual, clamp, and store rows wherever they belong.
struct Finish {
  const int64_t* row_offsets;  ///< in c, in place of c_stride
  const void* residual;
  int64_t residual_stride;
  const void* bounds;  ///< the least and the greatest result
};

/// c[i, j] = addend[i, j] + the sum over taps t and k < run of
///           a[row_offsets[i] + tap_offsets[t] + k] * b[t * run + k, j]
///
/// A matrix has one tap; a convolution has one for each stretch of the window that is contiguous.
/// Offsets and strides count elements. The columns are whole panels: c and the addend must have
/// room.
struct TileArguments {
  const void* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* tap_offsets;
  int64_t taps;
  int64_t run;

  const void* b;
  int64_t b_stride;  ///< from one k to the next; in the Dot form, from one column to the next
  int64_t panel_stride;
  int64_t panel_groups;   ///< of TileKernel::panels each
  int64_t last_column;    ///< Dot form: b ends here, and later columns repeat this one
  const void* next_b;     ///< the panel that will be wanted after the last
  int64_t prefetch_step;  ///< bytes by which the look-ahead into the next panel moves with each k

  void* c;
  int64_t c_stride;
  const void* addend;  ///< c itself, a bias, or zeros
  int64_t addend_row_stride;
  int64_t addend_column_stride;  ///< 1, or 0 to use its first panel group for all
  Finish finish;
};

using TileFunction = uint32_t (*)(const TileArguments*);

Source tile_kernel(const TileKernel& kernel);

}  // namespace braid::codegen
