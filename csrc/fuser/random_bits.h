#pragma once

#include <torch/library.h>

namespace braid::fuser {

/// Defines `braid::random_bits(size, order, p)`, which draws from the global generator what
/// `empty_permuted(size, order).bernoulli_(p)` would, and packs it. With n bytes in the result, bit
/// r of byte j is element `r * n + j` in memory order, so whole vectors unpack with one shift.
void define_random_bits(torch::Library& library);

}  // namespace braid::fuser
