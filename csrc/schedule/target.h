#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>

#include "ir/dtype.h"

namespace braid::schedule {

inline constexpr int64_t kCacheLine = 64;

/// CPU features, by LLVM's names for them, such as "avx512vnni".
using Features = std::set<std::string, std::less<>>;

/// What scheduling and code generation know of the machine.
struct Target {
  std::string name;  ///< such as "avx2"
  int64_t vector_bytes;
  int64_t vector_registers;
  int64_t l1_bytes;  ///< data cache of one core
  int64_t l2_bytes;
  Features features;
  bool is_intel = false;     ///< instructions take the time that they take on Intel's cores
  int64_t l1_lookahead = 0;  ///< bytes by which to prefetch a stream; 0 leaves it to the hardware

  int64_t lanes(ir::DType type) const { return vector_bytes / ir::size_of(type); }
};

}  // namespace braid::schedule
