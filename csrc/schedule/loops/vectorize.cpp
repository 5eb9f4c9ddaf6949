#include "schedule/loops/vectorize.h"

#include <algorithm>
#include <utility>

#include "schedule/loops/interleave.h"
#include "schedule/loops/keep_rows.h"
#include "schedule/loops/nest_cost.h"
#include "schedule/loops/repack_loads.h"
#include "schedule/loops/tasks.h"

namespace braid::schedule {
namespace {

constexpr int64_t kMaxLanes = 64;    // in one step of a loop: a cache line of bytes
constexpr int64_t kMostStreams = 4;  // with a read and a write each, they fill the 8 ways of L1
// For so few iterations any vector loop will do, and the innermost lets more nests share a kernel.
constexpr int64_t kTinyNest = 1024;
// The terms that one float32 accumulator adds with no more error than eager's cascade of sums.
constexpr int64_t kLongestSum = 32;

// The longest body, in instructions for each 16 vector registers, that gets each unrolling. Four
// copies of a short one cover the latency of a multiply-add on two ports. Two copies of 100 fill
// the reorder buffer of a small core, so more would hide nothing. Beside a still longer body the
// masks cost little, and one masked loop compiles in half the time.
constexpr int64_t kLongestBodyUnrolledFourTimes = 16;
constexpr int64_t kLongestBodyUnrolledTwice = 100;
constexpr int64_t kLongestBodyWithoutMasks = 300;

void choose_vector_loop(Nest& nest, const Target& target) {
  nest.coalesce_loops();
  nest.vector = {};
  const bool scans = nest.is_ordered() && !nest.scatters();
  if (nest.loops.empty() || (scans && std::ranges::all_of(nest.loops, &Loop::is_reduced))) {
    nest.loops.push_back({1});
    for (Access& access : nest.accesses) access.strides.emplace_back(0);
  }
  const Dependence dependence(nest);
  const bool innermost = nest.scatters() || (nest.iterations().typical() < kTinyNest && !scans);
  double least = 0;
  for (int64_t loop = innermost ? nest.rank() - 1 : 0; loop < nest.rank(); ++loop) {
    if (scans && nest.loops[loop].is_reduced()) continue;
    const double cost = cost_along(nest, dependence, loop, target);
    if (nest.vector.loop == kNone || cost <= least)
      std::tie(nest.vector.loop, least) = std::pair(loop, cost);
  }
  const bool scalar = same(nest.loops[nest.vector.loop].extent, 1);
  nest.vector.lanes = scalar ? 1 : lanes_along(nest, dependence, nest.vector.loop, target);
  // Each lane of such a scan is a stream of its own, and many would evict each other.
  // With few of them, a last vector that is partly idle would take most of the time.
  if (scans && scatter_cost(nest, dependence, nest.vector.loop, nest.vector.lanes) > 0) {
    const bool are_few =
        nest.loops[nest.vector.loop].extent.typical() <= kMostStreams * kMostStreams;
    nest.vector.lanes = are_few ? 1 : std::min(nest.vector.lanes, kMostStreams);
  }
}

/// Several vectors at once hide latency, until they no longer fit the registers. The choice ignores
/// the extent wherever it can, so that other plans find the same kernel.
void choose_unrolling(Nest& nest, const Target& target) {
  Vectorization& vector = nest.vector;
  const Dependence dependence(nest);
  const int64_t body = cost_inside(nest, dependence, vector.loop) /
                       (dependence.folding_passes + 1) * 16 / target.vector_registers;
  const bool scattered =
      scatter_cost(nest, dependence, vector.loop, vector.lanes) > 0 ||
      (nest.scatters() && (dependence.varies(nest.stores.front().shift, loop_bit(vector.loop))));

  vector.unroll = scattered                               ? 1
                  : body <= kLongestBodyUnrolledFourTimes ? 4
                  : body <= kLongestBodyUnrolledTwice     ? 2
                  : body <= kLongestBodyWithoutMasks      ? 1
                                                          : 0;
  vector.unroll = std::min(vector.unroll, kMaxLanes / vector.lanes);
  const int64_t extent = nest.loops[vector.loop].extent.typical();
  while (is_large(nest) && vector.unroll > 1 && extent < vector.step()) vector.unroll /= 2;
}

bool needs_wide_folds(const Nest& nest) {
  const int64_t accumulators = nest.loops[nest.vector.loop].is_reduced() ? nest.vector.step() : 1;
  const int64_t longest = kLongestSum * accumulators;
  const ir::Size terms = nest.extent_of(Loop::Kind::Reduced);
  // A difference of two sizes can be far above its typical value, so accuracy rests on a guard.
  return nest.is_ordered() || terms.typical() > longest || !can_assume(terms <= 4 * longest);
}

/// Whether the epilogue transposes its columns, and each block has whole steps of them.
bool has_whole_transposed_blocks(const Product& product) {
  const Nest& nest = *product.epilogue;
  const int64_t loop = transposed_loop(nest);
  return is_large(nest) && loop == nest.rank() - 1 && nest.loops[loop].kind == Loop::Kind::Column &&
         product.layout.width % kTransposedRows == 0 &&
         same(product.columns % kTransposedRows, 0) &&
         same(nest.loops[loop].extent % kTransposedRows, 0);
}

class Vectorizer {
 public:
  Vectorizer(Schedule& schedule, const Config& config)
      : schedule_(schedule), target_(config.target) {}

  void add(Step step) {
    if (auto* nest = std::get_if<Nest>(&step.work)) {
      choose_vector_loop(*nest, target_);
      if (!nest->is_ordered() && is_large(*nest)) {
        for (Nest& copy : repack_reused_loads(*nest, schedule_)) add({std::move(copy)});
        unroll_tiny_loops(*nest);
        if (auto rest = unroll_transposed_loop(*nest)) add({std::move(*rest), step.origins});
      }
      finish(*nest);
      arrange_for_tasks(*nest);
    } else if (auto* plan = std::get_if<ProductPlan>(&step.work)) {
      for (Product* product : products_of(*plan)) {
        if (!product->epilogue || product->in_registers) continue;
        choose_vector_loop(*product->epilogue, target_);
        if (has_whole_transposed_blocks(*product)) unroll_transposed_loop(*product->epilogue);
        finish(*product->epilogue);
      }
    }
    schedule_.steps.push_back(std::move(step));
  }

 private:
  void finish(Nest& nest) const {
    if (is_large(nest)) group_accesses(nest, schedule_);
    choose_unrolling(nest, target_);
    keep_rows(nest, target_);
    Vectorization& vector = nest.vector;
    vector.wide_folds = needs_wide_folds(nest);
    vector.cost = nest.cost() + scatter_cost(nest, Dependence(nest), vector.loop, vector.lanes);
  }

  Schedule& schedule_;
  const Target& target_;
};

}  // namespace

void vectorize(Schedule& schedule, const Config& config) {
  Vectorizer vectorizer(schedule, config);
  for (Step& step : std::exchange(schedule.steps, {})) vectorizer.add(std::move(step));
}

}  // namespace braid::schedule
