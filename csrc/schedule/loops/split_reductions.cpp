#include "schedule/loops/split_reductions.h"

#include <algorithm>
#include <utility>

#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::Size;

constexpr int64_t kBlockElements = 8192;  // long enough to hide a horizontal fold
constexpr int64_t kRowsAtOnce = 16;       // as many streams as a hardware prefetcher follows
constexpr int64_t kLeastPieces =
    4;  // with fewer, an odd one out idles a thread for a quarter of the time

int64_t outermost_reduced_loop(const Nest& nest) {
  return std::ranges::find_if(nest.loops, &Loop::is_reduced) - nest.loops.begin();
}

/// How many iterations of the outermost reduced loop make a block; 0 to leave the nest alone.
int64_t block_size(const Nest& nest, const Config& config) {
  if (!nest.reduces() || nest.is_ordered()) return 0;
  const int64_t loop = outermost_reduced_loop(nest);
  const ir::Shape extents = nest.extents();
  const int64_t extent = extents[loop].typical();
  const int64_t inside =
      std::max<int64_t>(ir::numel(std::span(extents).subspan(loop + 1)).typical(), 1);
  const int64_t outside = ir::numel(std::span(extents).first(loop)).typical();
  const int64_t element_bytes = ir::size_of(nest.exprs[nest.stores[0].values[0]].dtype);
  const bool walks_columns = !nest.loops.back().is_reduced();

  const bool starves_threads = config.threads > 1 && outside < kLeastPieces * config.threads;
  const bool outgrows_cache =
      walks_columns && element_bytes * inside * extent > config.target.l2_bytes / 2;
  if (!starves_threads && !outgrows_cache) return 0;
  const int64_t block = std::max(ceil_div(kBlockElements, inside), walks_columns ? kRowsAtOnce : 1);
  return extent >= kLeastPieces * block ? block : 0;
}

/// The nest over `count` blocks from iteration `start`, each with a partial result of its own.
Nest partial_nest(Nest nest, const Size& start, const Size& count, const Size& block,
                  const Access& partials, const Size& partial_stride) {
  const int64_t loop = outermost_reduced_loop(nest);
  for (Access& access : nest.accesses) access.offset += start * access.strides[loop];
  Access& store = nest.accesses[nest.stores[0].access];
  store = partials;
  nest.loops[loop].extent = count * block;
  nest.split_loop({loop, block});
  nest.loops[loop].kind = Loop::Kind::Row;
  store.strides[loop] = partial_stride;
  return nest;
}

/// How many blocks to cut from a reduced loop. What they leave is reduced by a nest of its own,
/// which must have work in every call, and must keep its loop: a loop of one iteration is dropped,
/// and the fold would then run over the loops of whatever nest it merged into.
Size whole_blocks(const Size& extent, int64_t block) {
  if (const auto exact = exact_quotient(extent, block)) return *exact;
  const Size whole = (extent - 1) / block;
  return same(extent - whole * block, 1) ? whole - 1 : whole;
}

void split(Step step, Schedule& schedule, const Config& config) {
  const Nest* nest = std::get_if<Nest>(&step.work);
  const int64_t block = nest != nullptr ? block_size(*nest, config) : 0;
  if (block == 0) {
    schedule.steps.push_back(std::move(step));
    return;
  }
  const int64_t loop = outermost_reduced_loop(*nest);
  const Size extent = nest->loops[loop].extent;
  const Size whole = whole_blocks(extent, block);
  const Size rest = extent - whole * block;
  const bool has_rest = !same(rest, 0);
  const Access result = nest->accesses[nest->stores[0].access];
  const Expr fold = nest->exprs[nest->stores[0].values[0]];

  // The partial results keep the nest's loop order, with one entry for each block.
  Nest combine{.loops = nest->loops};
  for (Loop& l : combine.loops) l.extent = l.is_reduced() ? Size(1) : l.extent;
  combine.loops[loop].extent = whole + (has_rest ? 1 : 0);
  Access partials{schedule.add_temporary(fold.dtype, combine.iterations()),
                  ir::contiguous_strides(combine.extents())};
  const ExprId load =
      combine.add({.kind = Expr::Kind::Load, .dtype = fold.dtype, .access = combine.add(partials)});
  combine.stores.push_back(
      {combine.add(result), {combine.add({fold.kind, fold.dtype, fold.op, {load}})}});
  combine.coalesce_loops();

  const Size stride = partials.strides[loop];
  for (int64_t l = 0; l < nest->rank(); ++l)
    partials.strides[l] *= nest->loops[l].is_reduced() ? 0 : 1;
  schedule.steps.push_back({partial_nest(*nest, 0, whole, block, partials, stride), step.origins});
  if (has_rest) {
    partials.offset = whole * stride;
    schedule.steps.push_back(
        {partial_nest(*nest, whole * block, 1, rest, partials, stride), step.origins});
  }
  split({std::move(combine), step.origins}, schedule, config);
}

}  // namespace

void split_reductions(Schedule& schedule, const Config& config) {
  for (Step& step : std::exchange(schedule.steps, {})) split(std::move(step), schedule, config);
}

}  // namespace braid::schedule
