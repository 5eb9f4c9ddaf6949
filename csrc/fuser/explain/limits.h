#pragma once

#include <braid/braid.h>

// What bounds the speed of any kernel on this machine. The rates are measured on each call.
namespace braid::fuser {

/// Float32 operations a second.
BRAID_API double measure_flops(int threads);

/// Bytes a second that the threads read from so much data, in whichever cache holds it.
BRAID_API double measure_bandwidth(int64_t footprint, int threads);

/// How many times as fast as float32 this CPU's best product of int8 weights is.
BRAID_API double int8_speedup();

}  // namespace braid::fuser
