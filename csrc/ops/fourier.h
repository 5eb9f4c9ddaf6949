#pragma once

#include "ops/call.h"

// The Fourier transform of real frames, in two steps of Cooley and Tukey that are matrix products.
// Frames lie along the last axis, so that they fill the lanes. A spectrum is [bins, 2, frames]: the
// real and imaginary parts of the bins up to half of the length.

namespace braid::ops {

/// Whether the length has two factors so small that the two steps are as fast as eager's transform,
/// and round little more.
bool has_short_steps(int64_t length);

/// Of frames[length, count].
Value spectrum_of(Value frames);

/// The inverse, times the length.
Value frames_of(Value spectrum, int64_t length);

}  // namespace braid::ops
