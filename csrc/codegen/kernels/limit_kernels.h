#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/jit.h"

// Loops that reach one core's limits, for measuring them. They work on floats, and store their sums
// at the start of the data so that no work is dead.

namespace braid::codegen {

struct LimitArguments {
  std::byte* data;
  int64_t bytes;
  int64_t repeats;
};

using LimitFunction = uint32_t (*)(const LimitArguments*);

/// Repeats one multiply-add on each of so many vectors, which it holds in registers.
Source multiply_add_kernel(int64_t lanes, int64_t sums);

/// One stream alone would leave the prefetchers idle.
inline constexpr int64_t kReadStreams = 8;

/// Repeats a read of all the data, which is a whole number of vectors for each stream.
Source read_kernel(int64_t lanes);

}  // namespace braid::codegen
