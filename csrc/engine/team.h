#pragma once

#include <functional>
#include <span>

#include "engine/launch.h"

namespace braid::engine {

/// Whether threads that would save so many cycles repay the cost of waking them.
bool is_worth_a_team(int64_t cycles_saved);

/// Runs launches in order, and stops after one that faults. With several threads, that is one
/// parallel region of PyTorch's OpenMP pool; thread t's scratch lies t * `scratch_bytes` after the
/// frame's.
uint32_t run_launches(std::span<const Launch> launches, const Frame& frame, int threads,
                      int64_t scratch_bytes);

/// Calls `work` with each thread's number, in one parallel region of that pool.
void on_each_thread(int threads, std::function<void(int)> work);

}  // namespace braid::engine
