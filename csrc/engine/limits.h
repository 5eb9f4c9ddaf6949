#pragma once

#include <cstdint>

// Each gives the best of many short trials, some of which escape a shared machine's other tenants.
namespace braid::engine {

/// Float32 operations a second, in the host target's vectors.
double measure_flops(int threads);

/// Bytes a second that the threads read from so much data, in whichever cache holds it.
double measure_bandwidth(int64_t footprint, int threads);

}  // namespace braid::engine
