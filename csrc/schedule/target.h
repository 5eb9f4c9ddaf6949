#pragma once

#include <cstdint>
#include <string>

#include "ir/dtype.h"

namespace braid::schedule {

inline constexpr int64_t kCacheLine = 64;

/// What scheduling and code generation know of the machine.
struct Target {
  std::string name;  ///< such as "avx2"
  int64_t vector_bytes;
  int64_t vector_registers;
  int64_t l1_bytes;  ///< data cache of one core
  int64_t l2_bytes;
  bool bfloat16_dot = false;  ///< one instruction adds two bfloat16 products to a float32
  int64_t l1_lookahead = 0;   ///< bytes by which to prefetch a stream; 0 leaves it to the hardware

  int64_t lanes(ir::DType type) const { return vector_bytes / ir::size_of(type); }
};

}  // namespace braid::schedule
