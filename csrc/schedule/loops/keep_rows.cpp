#include "schedule/loops/keep_rows.h"

#include <algorithm>
#include <bit>

#include "schedule/loops/dependence.h"
#include "schedule/target.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

constexpr int64_t kWorthKeeping = 5;  // instructions, against a store and a load
constexpr int64_t kSlotBytes = 8;     // the widest dtype

/// What it costs to compute each expression inside the reduced loops, from memory up.
std::vector<int64_t> recompute_costs(const Nest& nest, const Dependence& dependence) {
  std::vector<int64_t> costs(nest.exprs.size());
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const Expr& expr = nest.exprs[id];
    if (!dependence.varies(id, dependence.reduced)) continue;
    int64_t cost = expr.kind == Expr::Kind::Apply ? ir::traits(expr.op).cost : 1;
    if (expr.kind == Expr::Kind::Load) {
      const ir::Size& stride = nest.accesses[expr.access].strides[nest.vector.loop];
      if (ir::size_of(expr.dtype) < 4) cost = 3;  // to be widened
      if (!same(stride, 0) && !same(stride, 1)) cost = kWorthKeeping;
    }
    for (const ExprId operand : expr.operands) cost += costs[operand];
    costs[id] = std::min(cost, kWorthKeeping);
  }
  return costs;
}

}  // namespace

void keep_rows(Nest& nest, const Target& target) {
  const Dependence dependence(nest);
  if (dependence.folding_passes == 0) return;

  Vectorization& vector = nest.vector;
  const Loop& loop = nest.loops[vector.loop];
  ir::Size slots = loop.is_reduced() ? round_up(loop.extent, vector.lanes) : vector.step();
  for (const Loop& other : nest.loops) {
    if (other.is_reduced() && &other != &loop) slots *= other.extent;
  }
  vector.kept_bytes = round_up(slots * kSlotBytes, kCacheLine);
  // A float32 fills half of its slot, so a longer row would no longer stay in L2.
  if (vector.kept_bytes.typical() > 2 * target.l2_bytes) return;

  const std::vector<int64_t> costs = recompute_costs(nest, dependence);
  // Scratch is written a vector at a time, in the innermost loop.
  const LoopSet innermost =
      loop_bit(vector.loop) | (loop.is_reduced() ? 0 : std::bit_floor(dependence.reduced));
  std::vector<bool> computed(nest.exprs.size());
  for (int pass = 0; pass <= dependence.folding_passes; ++pass) {
    std::vector<bool> wanted(nest.exprs.size());
    for (const ExprId root : roots_of_pass(nest, dependence, pass)) wanted[root] = true;
    for (auto id = static_cast<ExprId>(nest.exprs.size()) - 1; id >= 0; --id) {
      if (!wanted[id] || costs[id] == 0) continue;
      const bool is_innermost = (dependence.loops[id] & innermost) == innermost;
      if (computed[id] && is_innermost && costs[id] >= kWorthKeeping) {
        if (std::ranges::count(vector.kept, id) == 0) vector.kept.push_back(id);
        continue;
      }
      computed[id] = true;
      for (const ExprId operand : nest.exprs[id].operands) wanted[operand] = true;
    }
  }
}

}  // namespace braid::schedule
