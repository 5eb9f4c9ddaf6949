#pragma once

// From the ranges that calibration saw to the scales of a layer's input.

#include <optional>

#include <ATen/core/Tensor.h>

namespace braid::fuser {

/// Channel c of the input is held as a byte q, and is `scale * factors[c] * (q - zero_point)`. The
/// factors go into the weights, so the product sees one scale. They move part of an outlying
/// channel's size from the input, where it would coarsen every channel, to the weights.
struct InputScales {
  at::Tensor factors;
  at::Tensor means;  ///< of the channels over their factors, up to a common multiple
  double scale;
  int64_t zero_point;
};

/// `record` is that of braid::observe_range.
InputScales scales_for(const at::Tensor& record);

/// Whether these scales serve a matrix product about as well as scaling each row as it comes.
bool is_fine_enough(const InputScales& scales, const at::Tensor& record);

}  // namespace braid::fuser
