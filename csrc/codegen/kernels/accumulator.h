#pragma once

#include <optional>

#include "codegen/kernels/memory.h"

namespace braid::codegen {

/// The running result of a fold, one for each lane.
class Accumulator {
 public:
  /// With `wide`, a float32 sum or product runs in float64.
  Accumulator(Builder& builder, ir::Op op, ir::DType dtype, unsigned lanes, bool wide);

  /// Takes in the active lanes. A value with more lanes than the accumulator is folded as a tree
  /// first.
  void fold(Vec value, Lanes lanes) const;

  Vec by_lane() const { return result(lanes_); }
  Vec across_lanes() const { return result(1); }

 private:
  Vec combine(Vec a, Vec b) const;
  Vec halve_down_to(Vec value, unsigned lanes) const;
  Vec result(unsigned lanes) const;

  Builder* builder_;
  ir::Op op_;
  ir::DType dtype_;
  ir::DType held_as_;
  unsigned lanes_;
  Variable total_;
  /// Float extremes take one instruction if NaN is looked for on the side: these lanes have met
  /// one.
  std::optional<Variable> met_nan_;
};

}  // namespace braid::codegen
