#pragma once

#include <cstdint>

#include "codegen/jit.h"

// The two transforms around the products of a Winograd convolution, for one row of tiles. Images
// are channels-last, and the channels are whole vectors.

namespace braid::codegen {

struct WinogradArguments {
  float* image;  ///< the corner of the first tile
  int64_t row_stride;
  int64_t pixel_stride;
  float* points;  ///< [(m + 2)^2, tiles, channels]
  int64_t point_stride;
  int64_t tile_stride;
  int64_t tiles;
  int64_t channels;
  const float* bias;  ///< for the output transform; may be null
};

using WinogradFunction = uint32_t (*)(const WinogradArguments*);

/// From overlapping (m + 2) x (m + 2) tiles of the image to the points.
Source winograd_input_kernel(int64_t tile, int64_t lanes);

/// From the points to m x m tiles of the image. Returns nonzero if any result is not finite.
Source winograd_output_kernel(int64_t tile, int64_t lanes);

}  // namespace braid::codegen
