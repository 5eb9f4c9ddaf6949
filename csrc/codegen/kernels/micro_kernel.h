#pragma once

#include <cstdint>

#include "codegen/jit.h"
#include "schedule/products/micro_kernel.h"

namespace braid::codegen {

/// What the finishing variants need to add a residual, clamp, and store rows wherever they belong.
struct Finish {
  const int64_t* row_offsets;  ///< in c, in place of c_stride
  const void* residual;
  int64_t residual_stride;
  const void* bounds;  ///< the least and the greatest result
};

/// What scales each tap, if the taps are the stretches of ir::ProductLayout.
struct Factors {
  const float* a_scales;  ///< [rows, taps]
  const float* a_terms;
  const void* b_scales;  ///< [slivers, taps, sliver]
  const void* b_terms;
};

/// c[i, j] = addend[i, j] + the sum over taps t and k < run of
///           a[row_offsets[i] + tap_offsets[t] + k] * b[t * run + k, j]
///
/// A matrix has one tap; a convolution has one for each contiguous part of its window. Offsets and
/// strides count elements. Unless c is ragged, it and the addend must have room for whole panels.
struct MicroKernelArguments {
  const void* a;
  const int64_t* row_offsets;
  int64_t rows;
  const int64_t* tap_offsets;
  int64_t taps;
  int64_t run;

  const void* b;
  int64_t b_stride;  ///< from one k to the next; in the Dot form, from one column to the next
  int64_t panel_stride;
  int64_t panel_groups;   ///< of MicroKernel::panels each
  int64_t last_column;    ///< b ends here. In the Dot form, later columns repeat this one.
  const void* next_b;     ///< the panel that will be wanted after the last
  int64_t prefetch_step;  ///< bytes by which the look-ahead into the next panel moves with each k

  void* c;
  int64_t c_stride;
  const void* addend;  ///< c itself, a bias, or zeros
  int64_t addend_row_stride;
  int64_t addend_column_stride;  ///< 1, or 0 to use its first panel group for all
  Finish finish;
  Factors factors;
};

using MicroKernelFunction = uint32_t (*)(const MicroKernelArguments*);

Source micro_kernel(const schedule::MicroKernel& kernel);

}  // namespace braid::codegen
