#pragma once

#include <functional>

#include "schedule/products/convolving.h"

namespace braid::schedule {

using Convolve = std::function<ir::Value(const Convolving&)>;

/// A transposed convolution as ordinary ones, with no multiplication by inserted zeros. Along an
/// axis with stride s, every s-th output meets the same taps: each such phase is a convolution with
/// stride 1, and the phases are interleaved. Phases that read the same inputs are further channels
/// of one convolution, so without dilation an axis needs at most three, whatever its stride.
ir::Value convolve_transposed(Convolving c, const Convolve& convolve);

}  // namespace braid::schedule
