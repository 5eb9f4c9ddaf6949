#pragma once

#include <cstdint>

#include "codegen/jit.h"
#include "ir/dtype.h"

namespace braid::codegen {

/// All that the code of an ir::BagSum depends on.
struct BagKernel {
  ir::DType table_type;
  int64_t columns;
  int64_t lanes;
  bool has_factors;
};

struct BagArguments {
  const void* table;
  int64_t row_stride;
  const int64_t* indices;
  int64_t last_index;  ///< its place among the indices
  const void* factors;
  const int64_t* starts;
  const int64_t* ends;
  int64_t bags;
  void* sums;
};

using BagFunction = uint32_t (*)(const BagArguments*);

Source bag_kernel(const BagKernel& kernel);

}  // namespace braid::codegen
