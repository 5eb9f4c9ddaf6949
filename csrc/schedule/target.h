#pragma once

#include <cstdint>
#include <string>

#include "ir/dtype.h"

namespace braid::schedule {

/// What scheduling and code generation know of the machine.
struct Target {
  std::string name;  ///< "avx512", "avx2" or "portable"
  int64_t vector_bytes;
  int64_t vector_registers;
  int64_t l1_bytes;  ///< data cache of one core
  int64_t l2_bytes;
  int64_t l3_bytes;

  int64_t lanes(ir::DType type) const { return vector_bytes / ir::size_of(type); }
};

}  // namespace braid::schedule
