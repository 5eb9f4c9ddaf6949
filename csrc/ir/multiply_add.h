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

  int64_t terms = 1;  ///< the consecutive values of k that share a lane
  /// The values of k that one step covers. Packing puts them side by side in b. Where that is more
  /// than a lane's terms, they are taken apart in registers.
  int64_t depth = terms;
  int64_t b_per_element = 1;    ///< 2 if each stored byte holds two nibbles
  int64_t rows = 1;             ///< of a, in one step; only a tile instruction covers more
  int64_t spare_registers = 0;  ///< that it needs besides those of the factors and the totals

  bool needs_small_pairs = false;  ///< in b, as ir::Dequantize describes them
  std::string_view feature;        ///< LLVM's name for the CPU feature that it needs, if any
  int64_t vector_bytes = 0;        ///< of the targets that can use it; 0 if all can
  /// An LLVM intrinsic that takes (total, a, b), or takes (a, b) and gives what to add. An unsigned
  /// factor goes first. Without one, LLVM compiles the formula.
  std::string_view instruction;
  /// If that gives narrow lanes, an intrinsic that multiplies them by others and adds each pair.
  std::string_view pair_adder;
  bool shifts_a = false;  ///< by -128, for an instruction that takes only signed bytes

  /// How long a product takes, where float32 takes 1.
  double time = 1;
  double time_on_intel = time;

  /// The stored elements that hold so many of b's.
  constexpr int64_t stored(int64_t count) const { return count / b_per_element; }
};

}  // namespace braid::ir
