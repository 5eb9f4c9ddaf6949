#pragma once

#include <functional>

#include "ir/graph.h"

namespace braid::schedule {

using Convolve =
    std::function<ir::Value(ir::Value x, ir::Value w, const ir::Window&, const ir::Shape& result)>;

/// A transposed convolution as ordinary ones, with no multiplication by inserted zeros. Along an
/// axis with stride s, every s-th output meets the same taps: each such phase is a convolution with
/// stride 1, and the phases are interleaved. Phases that read the same inputs are further channels
/// of one convolution, so without dilation an axis needs at most three, whatever its stride.
ir::Value convolve_transposed(ir::Value x, ir::Value w, const ir::Window& window,
                              const ir::Shape& result, const Convolve& convolve);

}  // namespace braid::schedule
