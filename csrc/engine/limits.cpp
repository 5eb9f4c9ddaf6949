#include "engine/limits.h"

#include <algorithm>
#include <cstring>

#include "codegen/host.h"
#include "codegen/kernels/limit_kernels.h"
#include "engine/memory.h"
#include "engine/team.h"
#include "support/arithmetic.h"
#include "support/stopwatch.h"

namespace braid::engine {
namespace {

// These make a trial last some milliseconds, beside which waking the threads is nothing.
constexpr int64_t kStepsOfATrial = 1 << 21;
constexpr int64_t kBytesOfATrial = 128 << 20;

/// Each thread gets `share` bytes of its own, and repeats the kernel on them.
double best_seconds(const codegen::Source& source, int threads, int64_t share, int64_t repeats,
                    int trials) {
  const auto code = codegen::compile({&source, 1}, 1).front();
  const auto kernel = reinterpret_cast<codegen::LimitFunction>(code->entry());
  const std::shared_ptr<std::byte> memory = allocate(share * threads);
  std::memset(memory.get(), 0, share * threads);

  double best = std::numeric_limits<double>::infinity();
  for (int trial = 0; trial < trials; ++trial) {
    const Stopwatch stopwatch;
    on_each_thread(threads, [&](int thread) {
      const codegen::LimitArguments arguments{memory.get() + thread * share, share, repeats};
      kernel(&arguments);
    });
    best = std::min(best, stopwatch.seconds());
  }
  return best;
}

}  // namespace

double measure_flops(int threads) {
  const schedule::Target& target = codegen::host_target();
  const int64_t lanes = target.lanes(ir::DType::Float32);
  // Nearly all registers hold sums, which is more than the latency of the units times their number.
  const int64_t sums = target.vector_registers - 4;
  const double seconds = best_seconds(codegen::multiply_add_kernel(lanes, sums), threads,
                                      sums * target.vector_bytes, kStepsOfATrial, /*trials=*/12);
  return static_cast<double>(2 * lanes * sums * kStepsOfATrial * threads) / seconds;
}

double measure_bandwidth(int64_t footprint, int threads) {
  const schedule::Target& target = codegen::host_target();
  const int64_t share = round_up(std::max<int64_t>(footprint / threads, 1),
                                 codegen::kReadStreams * target.vector_bytes);
  const int64_t repeats = std::max<int64_t>(kBytesOfATrial / share, 1);
  const double seconds = best_seconds(codegen::read_kernel(target.lanes(ir::DType::Float32)),
                                      threads, share, repeats, /*trials=*/4);
  return static_cast<double>(share * repeats * threads) / seconds;
}

}  // namespace braid::engine
