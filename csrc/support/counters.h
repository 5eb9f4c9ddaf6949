#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace braid {

enum class Counter : uint8_t {
  KernelsCompiled,  ///< by LLVM, in this process
  KernelsLoaded,    ///< from the disk cache
  KernelLaunches,   ///< kernels that start together and need no barrier between them count once
  PlansBuilt,
  GroupCalls,  ///< that ran a compiled plan
  FallbackOps,
};

void count(Counter counter, int64_t amount = 1);

/// Every counter by its public name, such as "kernels_compiled".
std::map<std::string, int64_t> read_counters();

void reset_counters();

}  // namespace braid
