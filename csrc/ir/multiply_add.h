#pragma once

#include <cstdint>
#include <string_view>

#include "ir/dtype.h"

namespace braid::ir {

/// One way to multiply: the step that a product's micro-kernel repeats. In each lane of a vector it
/// does, for t from `terms - 1` down to 0,
///
///     total += a[k + t] * b[k + t]      with the factors widened to the type of the total
///
/// That formula is also how it runs on a CPU that lacks the instruction. The table of these is in
/// schedule/products/multiply_adds.cpp.
struct MultiplyAdd {
  std::string_view name;
  DType a;
  DType b;
  DType stored_b = b;  ///< how b lies in memory; it is converted to `b` in registers
  DType sum;

  /// The consecutive values of k that share a lane. Packing puts them side by side in b.
  int64_t terms = 1;
  /// The values of k, and the rows of a, that one step covers. Only a tile instruction covers more
  /// than one lane's terms and one row.
  int64_t depth = terms;
  int64_t rows = 1;

  std::string_view feature;  ///< LLVM's name for the CPU feature that it needs, if any
  int64_t vector_bytes = 0;  ///< of the targets that can use it; 0 if all can
  /// An LLVM intrinsic that takes (total, a, b). Without one, LLVM compiles the formula.
  std::string_view instruction;

  /// How long a product takes, where float32 takes 1.
  double time = 1;
  double time_on_intel = time;
};

}  // namespace braid::ir
