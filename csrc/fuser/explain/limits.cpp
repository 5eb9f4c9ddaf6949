#include "fuser/explain/limits.h"

#include "codegen/host.h"
#include "engine/limits.h"
#include "schedule/products/multiply_adds.h"

namespace braid::fuser {

double measure_flops(int threads) { return engine::measure_flops(threads); }

double measure_bandwidth(int64_t footprint, int threads) {
  return engine::measure_bandwidth(footprint, threads);
}

double int8_speedup() {
  const schedule::Target& target = codegen::host_target();
  double time = 1;
  for (const ir::MultiplyAdd& way : schedule::multiply_adds()) {
    if (way.stored_b == ir::DType::Int8 && schedule::is_available(way, target))
      time = std::min(time, schedule::relative_time(way, target));
  }
  return 1 / time;
}

}  // namespace braid::fuser
