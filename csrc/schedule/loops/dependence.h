#pragma once

#include <cstdint>
#include <vector>

#include "schedule/nest.h"

namespace braid::schedule {

/// A set of a nest's loops. Coalesced loops can have extents of 2 or more, so they number under 64.
using LoopSet = uint64_t;

constexpr LoopSet loop_bit(int64_t loop) { return LoopSet{1} << loop; }

LoopSet loops_of(const Access& access);

/// When each expression of a nest can be computed.
///
/// A nest that reduces makes several passes over its reduced loops: pass p folds the reductions
/// whose operands are ready by then, and the last pass stores.
struct Dependence {
  explicit Dependence(const Nest& nest);

  bool varies(ExprId expr, LoopSet among) const { return (loops[expr] & among) != 0; }

  std::vector<LoopSet> loops;  ///< that each expression varies along
  std::vector<int> ready;      ///< the first pass in which each is known
  LoopSet reduced = 0;
  int folding_passes = 0;
};

/// The operands of the reductions that a pass folds; for the last pass, what its stores need.
std::vector<ExprId> roots_of_pass(const Nest& nest, const Dependence& dependence, int pass);

}  // namespace braid::schedule
