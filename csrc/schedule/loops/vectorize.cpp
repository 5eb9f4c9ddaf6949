#include "schedule/loops/vectorize.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "schedule/loops/dependence.h"
#include "schedule/loops/interleave.h"
#include "schedule/loops/keep_rows.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

constexpr int64_t kMaxLanes = 64;
constexpr int64_t kMostStreams = 4;
constexpr int64_t kTinyNest = 1024;  // iterations, for which any vector loop will do
constexpr int64_t kTaskCycles = 16'000;
constexpr int64_t kTransposeTile = 32;
constexpr int64_t kLongestSum =
    32;  // terms that one float32 accumulator adds as well as eager does

/// Only a large nest repays a kernel, or a launch, that is made for its sizes.
bool is_large(const Nest& nest) { return nest.iterations() >= 8192; }

/// One vector of the widest float that varies along the loop; of the widest integer if none does.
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

/// The cost of what must be done for each vector of the loop, and cannot be hoisted out of it.
int64_t cost_inside(const Nest& nest, const Dependence& dependence, int64_t loop) {
  int64_t cost = 2 * std::ssize(nest.stores);
  for (ExprId id = 0; id < std::ssize(nest.exprs); ++id) {
    if (dependence.varies(id, loop_bit(loop)) || nest.exprs[id].is_fold())
      cost += nest.exprs[id].cost();
  }
  return cost;
}

/// Instructions to move one vector whose lanes lie `stride` apart.
int64_t move_cost(int64_t stride, int64_t lanes) {
  if (stride == 0 || stride == 1) return 0;
  return stride >= -1 && stride <= kMaxGroup ? 3 : 2 * lanes;
}

/// What lane-by-lane moves and shuffles add to the cost of one vector.
int64_t scatter_cost(const Nest& nest, const Dependence& dependence, int64_t loop, int64_t lanes) {
  int64_t cost = 0;
  for (const Expr& expr : nest.exprs) {
    if (expr.kind != Expr::Kind::Load) continue;
    const bool gathers = expr.is_indirect() && dependence.varies(expr.operands[0], loop_bit(loop));
    cost += gathers ? 4 * lanes : move_cost(nest.accesses[expr.access].strides[loop], lanes);
  }
  for (const Store& store : nest.stores)
    cost += 3 * move_cost(nest.accesses[store.access].strides[loop], lanes) / 2;
  return cost;
}

/// Instructions an element, if the loop is the vector loop.
double cost_along(const Nest& nest, const Dependence& dependence, int64_t loop,
                  const Target& target) {
  const int64_t lanes = lanes_along(nest, dependence, loop, target);
  const int64_t extent = nest.loops[loop].extent;
  const int64_t each_vector = nest.cost() + scatter_cost(nest, dependence, loop, lanes);
  const int64_t horizontal = nest.loops[loop].is_reduced() ? 12 * dependence.folding_passes : 0;
  const int64_t each_run =
      4 + std::ssize(nest.accesses) + horizontal + (extent % lanes != 0 ? 12 : 0);
  return static_cast<double>(ceil_div(extent, lanes) * each_vector + each_run) /
         static_cast<double>(extent);
}

void choose_vector_loop(Nest& nest, const Target& target) {
  nest.coalesce_loops();
  nest.vector = {};
  const bool scans = nest.is_ordered() && !nest.scatters();
  if (nest.loops.empty() || (scans && std::ranges::all_of(nest.loops, &Loop::is_reduced))) {
    nest.loops.push_back({1});
    for (Access& access : nest.accesses) access.strides.push_back(0);
  }
  const Dependence dependence(nest);
  const bool innermost = nest.scatters() || (nest.iterations() < kTinyNest && !scans);
  double least = 0;
  for (int64_t loop = innermost ? nest.rank() - 1 : 0; loop < nest.rank(); ++loop) {
    if (scans && nest.loops[loop].is_reduced()) continue;
    const double cost = cost_along(nest, dependence, loop, target);
    if (nest.vector.loop == kNone || cost <= least)
      std::tie(nest.vector.loop, least) = std::pair(loop, cost);
  }
  const bool scalar = nest.loops[nest.vector.loop].extent == 1;
  nest.vector.lanes = scalar ? 1 : lanes_along(nest, dependence, nest.vector.loop, target);
  // Each lane of such a scan is a stream of its own, and many would evict each other.
  if (scans && scatter_cost(nest, dependence, nest.vector.loop, nest.vector.lanes) > 0)
    nest.vector.lanes = std::min(nest.vector.lanes, kMostStreams);
}

/// Several vectors at once hide latency, until they no longer fit the registers. The choice ignores
/// the extent wherever it can, so that other sizes find the same kernel.
void choose_unrolling(Nest& nest, const Target& target) {
  Vectorization& vector = nest.vector;
  const Dependence dependence(nest);
  const int64_t extent = nest.loops[vector.loop].extent;
  const int64_t cost = cost_inside(nest, dependence, vector.loop) /
                       (dependence.folding_passes + 1) * 16 / target.vector_registers;
  const bool scattered =
      scatter_cost(nest, dependence, vector.loop, vector.lanes) > 0 ||
      (nest.scatters() && (dependence.varies(nest.stores.front().shift, loop_bit(vector.loop))));

  // Beside a very long body the masks cost little, and one loop compiles in half the time.
  vector.unroll = scattered ? 1 : cost > 300 ? 0 : cost > 100 ? 1 : cost > 16 ? 2 : 4;
  vector.unroll = std::min(vector.unroll, kMaxLanes / vector.lanes);
  while (is_large(nest) && vector.unroll > 1 && extent < vector.step()) vector.unroll /= 2;
}

/// Iterations that may meet in one element must stay in one task. Those that differ along an axis
/// which is not indexed never do.
int64_t rows_of_scatter_task(const Nest& nest, int64_t threads) {
  const int64_t rows = nest.extent_of(Loop::Kind::Row);
  const Access& table = nest.accesses[nest.stores.front().access];
  if (!is_large(nest) || nest.rank() < 2 || table.strides.front() == 0) return rows;
  const int64_t slices = nest.loops.front().extent;
  return ceil_div(slices, threads) * (rows / slices);
}

/// Makes the vector loop the columns, and cuts rows and columns into tasks.
void choose_tasks(Nest& nest, int64_t threads) {
  Vectorization& vector = nest.vector;
  if (!nest.loops[vector.loop].is_reduced()) nest.loops[vector.loop].kind = Loop::Kind::Column;
  const int64_t rows = nest.extent_of(Loop::Kind::Row);
  const int64_t columns = nest.extent_of(Loop::Kind::Column);
  if (nest.scatters()) {
    nest.task = {rows_of_scatter_task(nest, threads), columns};
    return;
  }
  const int64_t elements = ceil_div(rows * columns, ceil_div(estimate_cycles(nest), kTaskCycles));
  int64_t widest = elements;
  if (const int64_t across = transposed_loop(nest); across != kNone && is_large(nest)) {
    ir::Axes order = ir::all_axes(nest.rank());
    std::erase_if(order, [&](int64_t loop) { return loop == across || loop == vector.loop; });
    order.insert(order.end(), {across, vector.loop});
    nest.reorder_loops(order);
    vector.loop = nest.rank() - 1;
    widest = kTransposeTile;
  }
  nest.task.columns =
      std::min(round_up(ceil_div(columns, ceil_div(columns, widest)), vector.step()), columns);
  nest.task.rows = ceil_div(elements, nest.task.columns);
}

class Vectorizer {
 public:
  Vectorizer(Schedule& schedule, const Config& config)
      : schedule_(schedule), target_(config.target), threads_(config.threads) {}

  void add(Step step) {
    if (auto* nest = std::get_if<Nest>(&step.work)) {
      choose_vector_loop(*nest, target_);
      if (!nest->is_ordered() && is_large(*nest)) {
        repack_reused_loads(*nest);
        unroll_tiny_loops(*nest);
        if (auto rest = unroll_transposed_loop(*nest)) add({std::move(*rest), step.origins});
      }
      finish(*nest);
      choose_tasks(*nest, threads_);
    } else if (auto* pipeline = std::get_if<Pipeline>(&step.work)) {
      for (Product& product : pipeline->products) {
        if (!product.epilogue) continue;
        choose_vector_loop(*product.epilogue, target_);
        finish(*product.epilogue);
      }
    }
    schedule_.steps.push_back(std::move(step));
  }

 private:
  void finish(Nest& nest) const {
    if (is_large(nest)) group_accesses(nest, schedule_);
    choose_unrolling(nest, target_);
    keep_rows(nest, target_);
    const int64_t accumulators = nest.loops[nest.vector.loop].is_reduced() ? nest.vector.step() : 1;
    nest.vector.wide_folds =
        nest.is_ordered() || nest.extent_of(Loop::Kind::Reduced) > kLongestSum * accumulators;
  }

  void repack_reused_loads(Nest& nest) {
    constexpr int64_t kMinReuse = 16;
    for (Expr& expr : nest.exprs) {
      if (expr.kind != Expr::Kind::Load || expr.is_indirect()) continue;
      const Access access = nest.accesses[expr.access];
      const int64_t elements = nest.footprint(access);
      if (move_cost(access.strides[nest.vector.loop], 1) == 0 ||
          elements * kMinReuse > nest.iterations())
        continue;

      ir::Shape extents = nest.extents();
      for (int64_t l = 0; l < nest.rank(); ++l)
        extents[l] = access.strides[l] != 0 ? extents[l] : 1;
      ir::Axes order = ir::all_axes(nest.rank());
      std::rotate(order.begin() + nest.vector.loop, order.begin() + nest.vector.loop + 1,
                  order.end());
      const ir::Geometry dense{extents, ir::dense_strides(extents, order)};
      const Access packed{schedule_.add_temporary(expr.dtype, elements),
                          dense.expanded(nest.extents()).strides};
      add({copy_nest(extents, expr.dtype, access, packed)});
      expr.access = nest.add(packed);
    }
    nest.prune();
  }

  Schedule& schedule_;
  const Target& target_;
  int64_t threads_;
};

}  // namespace

int64_t estimate_cycles(const Nest& nest) {
  const Vectorization& vector = nest.vector;
  const int64_t extent = nest.loops[vector.loop].extent;
  const int64_t each_vector =
      nest.cost() + scatter_cost(nest, Dependence(nest), vector.loop, vector.lanes);
  return nest.iterations() / extent * (ceil_div(extent, vector.lanes) * each_vector + 8) / 2;
}

void vectorize(Schedule& schedule, const Config& config) {
  Vectorizer vectorizer(schedule, config);
  for (Step& step : std::exchange(schedule.steps, {})) vectorizer.add(std::move(step));
}

}  // namespace braid::schedule
