#pragma once

#include <span>

#include "ir/graph.h"

// Winograd's F(m x m, 3 x 3) makes an m x m tile of outputs with (m + 2)^2 multiplications in place
// of 9 m^2. It interpolates at 0, at infinity, and at pairs of points +p and -p.

namespace braid::schedule {

inline constexpr int64_t kSmallWinogradTile = 2;  ///< as accurate as the direct sum
inline constexpr int64_t kLargeWinogradTile = 4;  ///< faster, with several times the error

/// The positive points for m = 2 or 4. Those near 1, and exact in binary, keep the error low.
std::span<const double> winograd_points(int64_t tile);

/// The tile side that makes a 3 x 3 convolution with stride 1 fastest at typical sizes, up to
/// `largest`; 0 if none does.
int64_t choose_winograd_tile(const ir::Shape& result, ir::Value filters, int64_t largest,
                             int64_t lanes);

/// The float32 matrix [(m + 2)^2, 9] that takes a filter's taps to the points.
ir::Value winograd_filter_transform(ir::Graph& graph, int64_t tile);

}  // namespace braid::schedule
