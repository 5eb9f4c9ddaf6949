#include "schedule/loops/nest_cost.h"

#include <algorithm>

#include "schedule/loops/interleave.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

// This many iterations are 512 vectors of 16 lanes, or about a microsecond. A smaller nest cannot
// win back what one more launch costs.
constexpr int64_t kLargeIterations = 8192;

constexpr int64_t kShuffleCost = 3;        // a second load and two shuffles
constexpr int64_t kMoveCostPerLane = 2;    // an address, and a load into the lane
constexpr int64_t kGatherCostPerLane = 4;  // the index must also leave its vector, and be scaled
constexpr int64_t kLoopCost = 4;           // setting up, counting and leaving
constexpr int64_t kHorizontalCost = 12;  // joining four accumulators, then four shuffles and folds
constexpr int64_t kMaskCost = 12;        // making the last vector's mask, and its slower moves

}  // namespace

bool is_large(int64_t iterations) { return iterations >= kLargeIterations; }

int64_t lanes_along(const Nest& nest, const Dependence& dependence, int64_t loop,
                    const Target& target) {
  int64_t floats = 0;
  int64_t integers = 0;
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    const ir::DType dtype = ir::compute_type(nest.exprs[id].dtype);
    int64_t& widest = ir::is_float(dtype) ? floats : integers;
    if (dependence.varies(id, loop_bit(loop))) widest = std::max(widest, ir::size_of(dtype));
  }
  const int64_t bytes = floats != 0 ? floats : integers != 0 ? integers : 4;
  return target.vector_bytes / bytes;
}

int64_t cost_inside(const Nest& nest, const Dependence& dependence, int64_t loop) {
  int64_t cost = kMemoryCost * std::ssize(nest.stores);
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    if (dependence.varies(id, loop_bit(loop)) || nest.exprs[id].is_fold())
      cost += nest.exprs[id].cost();
  }
  return cost;
}

int64_t move_cost(const ir::Size& stride, int64_t lanes) {
  if (same(stride, 0) || same(stride, 1)) return 0;
  return same(stride, -1) || is_groupable(stride) ? kShuffleCost : kMoveCostPerLane * lanes;
}

int64_t scatter_cost(const Nest& nest, const Dependence& dependence, int64_t loop, int64_t lanes) {
  int64_t cost = 0;
  for (const Expr& expr : nest.exprs) {
    if (expr.kind != Expr::Kind::Load) continue;
    const bool gathers = expr.is_indirect() && dependence.varies(expr.operands[0], loop_bit(loop));
    cost += gathers ? kGatherCostPerLane * lanes
                    : move_cost(nest.accesses[expr.access].strides[loop], lanes);
  }
  // A store needs a third instruction for each lane, to take it out of its vector.
  for (const Store& store : nest.stores)
    cost += 3 * move_cost(nest.accesses[store.access].strides[loop], lanes) / 2;
  return cost;
}

double cost_along(const Nest& nest, const Dependence& dependence, int64_t loop,
                  const Target& target) {
  const int64_t lanes = lanes_along(nest, dependence, loop, target);
  const int64_t extent = std::max<int64_t>(nest.loops[loop].extent.typical(), 1);
  const int64_t each_vector = nest.cost() + scatter_cost(nest, dependence, loop, lanes);
  const int64_t horizontal =
      nest.loops[loop].is_reduced() ? kHorizontalCost * dependence.folding_passes : 0;
  const bool is_ragged = !exact_quotient(nest.loops[loop].extent, lanes);
  const int64_t each_run =
      kLoopCost + std::ssize(nest.accesses) + horizontal + (is_ragged ? kMaskCost : 0);
  return static_cast<double>(ceil_div(extent, lanes) * each_vector + each_run) /
         static_cast<double>(extent);
}

}  // namespace braid::schedule
