#include "schedule/loops/tasks.h"

#include <algorithm>

#include "schedule/loops/interleave.h"
#include "schedule/loops/nest_cost.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

// Each column of a transposed access is a cache line of its own, and so many stay in L1 even when
// their stride maps them to a few sets.
constexpr int64_t kTransposedColumns = 32;
constexpr int64_t kInstructionsPerCycle = 2;
constexpr int64_t kInstructionsPerRun = 8;  // entering and leaving the vector loop

int64_t iterations(const Nest& nest, const ir::Binding& sizes) {
  int64_t product = 1;
  for (const Loop& loop : nest.loops) product *= std::max<int64_t>(sizes[loop.extent], 0);
  return product;
}

/// Iterations that may meet in one element must stay in one task. Those that differ along an axis
/// which is not indexed never do.
int64_t rows_of_scatter_task(const Nest& nest, const ir::Binding& sizes, int64_t threads) {
  const int64_t rows = extent_of(nest, Loop::Kind::Row, sizes);
  const Access& table = nest.accesses[nest.stores.front().access];
  if (!is_large(iterations(nest, sizes)) || nest.rank() < 2 || sizes[table.strides.front()] == 0)
    return rows;
  const int64_t slices = sizes[nest.loops.front().extent];
  return ceil_div(slices, threads) * (rows / slices);
}

}  // namespace

void arrange_for_tasks(Nest& nest) {
  Vectorization& vector = nest.vector;
  if (!nest.loops[vector.loop].is_reduced()) nest.loops[vector.loop].kind = Loop::Kind::Column;
  const int64_t across = nest.scatters() || !is_large(nest) ? kNone : transposed_loop(nest);
  if (across == kNone) return;
  ir::Axes order = ir::all_axes(nest.rank());
  std::erase_if(order, [&](int64_t loop) { return loop == across || loop == vector.loop; });
  order.insert(order.end(), {across, vector.loop});
  nest.reorder_loops(order);
  vector.loop = nest.rank() - 1;
  vector.transposes = true;
}

int64_t extent_of(const Nest& nest, Loop::Kind kind, const ir::Binding& sizes) {
  int64_t product = 1;
  for (const Loop& loop : nest.loops) {
    if (loop.kind == kind) product *= std::max<int64_t>(sizes[loop.extent], 0);
  }
  return product;
}

int64_t estimate_cycles(const Nest& nest, const ir::Binding& sizes) {
  const int64_t total = iterations(nest, sizes);
  if (total == 0) return 0;
  const Vectorization& vector = nest.vector;
  const int64_t extent = sizes[nest.loops[vector.loop].extent];
  const int64_t each_run = ceil_div(extent, vector.lanes) * vector.cost + kInstructionsPerRun;
  return total / extent * each_run / kInstructionsPerCycle;
}

TaskSize task_size(const Nest& nest, const ir::Binding& sizes, int64_t threads) {
  const int64_t cycles = estimate_cycles(nest, sizes);
  if (cycles == 0) return {};
  const int64_t columns = extent_of(nest, Loop::Kind::Column, sizes);
  if (nest.scatters()) return {rows_of_scatter_task(nest, sizes, threads), columns};

  const int64_t rows = extent_of(nest, Loop::Kind::Row, sizes);
  const int64_t elements = ceil_div(rows * columns, ceil_div(cycles, kTaskCycles));
  const int64_t widest = nest.vector.transposes ? kTransposedColumns : elements;
  const int64_t even_share = ceil_div(columns, ceil_div(columns, widest));
  const int64_t task_columns = std::min(round_up(even_share, nest.vector.step()), columns);
  return {ceil_div(elements, task_columns), task_columns};
}

}  // namespace braid::schedule
