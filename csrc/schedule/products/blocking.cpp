#include "schedule/products/blocking.h"

#include <algorithm>
#include <numeric>

#include "schedule/loops/tasks.h"
#include "support/arithmetic.h"

// A task multiplies a block of a, held in L2, by one panel of b after another:
//
//   for each pass over the depth:  for each panel:  for each strip of rows:  micro-kernel

namespace braid::schedule {
namespace {

using Form = ir::ProductLayout::Form;

// The terms that one accumulator adds in a row. More would round worse than eager does, and fewer
// would not repay the pass over the result.
constexpr int64_t kLongestChain = 256;
// The Dot form shares these among its lanes, of which there are at least four.
constexpr int64_t kLongestDot = 4 * kLongestChain;

// A panel comes from memory once for each block of rows. By 32 strips of 6 rows, fetching it costs
// a few percent, and more rows would only make the tasks fewer.
constexpr int64_t kMostBlockRows = 192;
// With fewer strips than this, fetching a panel takes about as long as using it.
constexpr int64_t kLeastStrips = 8;
// This bounds the blocks of a product with very few rows, so that threads have tasks to even out.
constexpr int64_t kMostBlockColumns = 2048;
// The weights of a 5x5 filter for so many channels take 25 KB, and so stay in L1.
constexpr int64_t kMostDepthwiseColumns = 256;
// With so many tasks for each thread, an uneven last round costs at most an eighth.
constexpr int64_t kTasksThatEvenOut = 8;

// The parts of L2 that a plain product's block of a, a b that is read again and again, and the
// block of the result may each take. The rest is for the panels that stream through.
constexpr int64_t kL2PerBlockOfA = 3;
constexpr int64_t kL2PerResidentB = 2;
constexpr int64_t kL2PerBlockOfResult = 4;
constexpr int64_t kL2PerSmallB = 32;

// Of a b that is read once, a task takes 64 KB, which is a few microseconds. A thread that has
// fetched ahead while it waited can then take over part of another's share.
constexpr int64_t kStreamedInATask = 1 << 14;
constexpr int64_t kMultiplyAddsPerCycle = 2;
// Each vector of b is loaded from L2 or beyond, which takes as long as multiplying so many rows.
constexpr int64_t kRowsBoundByLoads = 3;

struct Extents {
  int64_t batches;
  int64_t rows;
  int64_t groups;
  int64_t columns;
  int64_t depth;
};

struct BlockSize {
  int64_t rows;
  int64_t columns;
};

Extents extents_of(const Product& p, SizeValues sizes) {
  return {sizes[p.batches], sizes[p.rows], sizes[p.groups], sizes[p.columns], sizes[p.depth]};
}

int64_t least_of(const ir::Size& extent) { return std::max<int64_t>(extent.range().least, 1); }
int64_t strip_of(const Product& product) { return product.multiplication.general.rows; }

/// Whole strips, and whole vectors of an epilogue that transposes. Its last, partial vector would
/// move lane by lane, and take as long as the others together.
int64_t row_unit(const Product& product) {
  const std::optional<Nest>& nest = product.epilogue;
  const bool runs_down_rows =
      nest && nest->vector.loop != kNone && nest->loops[nest->vector.loop].kind == Loop::Kind::Row;
  return std::lcm(strip_of(product), runs_down_rows ? nest->vector.lanes : 1);
}

/// The smallest multiple of `unit` that cuts `total` into no more blocks than `most` would.
int64_t even_block(int64_t total, int64_t most, int64_t unit) {
  const int64_t blocks = ceil_div(total, std::max(round_down(most, unit), unit));
  return round_up(ceil_div(total, blocks), unit);
}

/// Eager sums a product with few rows or columns as dot products, in many short chains, and to be
/// as accurate so must Braid. These lengths keep its error within twice eager's, which the tests of
/// long products check. The length never falls as the rows, the columns or the depth grow.
int64_t longest_chain(const ir::ProductLayout& layout, int64_t rows, int64_t columns,
                      int64_t depth) {
  constexpr int64_t kMany = 16;
  constexpr int64_t kSome = 8;
  // Each pass adds a rounding too, so a longer depth takes longer chains.
  constexpr int64_t kLongDepth = 2048;
  constexpr int64_t kShortDepth = 192;

  // Integers do not round, and each stretch has an accumulator of its own.
  if (!ir::is_float(layout.multiply_add->sum) || layout.stretch != 0) return INT32_MAX;
  if (layout.form == Form::Dot) return kLongestDot;
  if (layout.form == Form::Depthwise) return kLongestChain / 2;
  const int64_t fewest = std::min(rows, columns);
  if (fewest > kMany) return kLongestChain;
  if (fewest > kSome || depth > kLongDepth) return kLongestChain / 2;
  return depth > kShortDepth || rows > kSome ? kLongestChain / 4 : kLongestChain / 8;
}

int64_t depth_block(const Product& product, const Extents& whole) {
  return even_block(whole.depth,
                    longest_chain(product.layout, whole.rows, whole.columns, whole.depth),
                    depth_unit(*product.layout.multiply_add));
}

DepthCut cut_depth(const Multiplication& multiplication, int64_t block, SizeValues sizes) {
  const int64_t run = sizes[multiplication.run];
  return {std::max<int64_t>(block / run, 1),
          even_block(run, block, depth_unit(*multiplication.general.multiply_add))};
}

DepthCut cut_depth(const Product& product, SizeValues sizes) {
  return cut_depth(product.multiplication, depth_block(product, extents_of(product, sizes)), sizes);
}

/// With few rows, the micro-kernel may take several panels at once. But a panel that outgrows L1
/// waits for its loads either way, and then it matters more that the threads get even shares.
int64_t column_unit(const Product& product, const Extents& whole) {
  const int64_t width = product.layout.width;
  const bool in_groups = ir::is_float(product.layout.multiply_add->sum) &&
                         whole.rows < strip_of(product) && whole.depth <= product.caches.l1 / width;
  return in_groups ? kMostPanels * width : width;
}

/// The room that so many elements take, counted as the caches' sizes are.
int64_t in_sums(const Product& product, ir::DType type, int64_t elements) {
  return ceil_div(elements, ir::size_of(product.layout.multiply_add->sum) / ir::size_of(type));
}

BlockSize fit_to_caches(const Product& product, const Extents& whole, int64_t most_columns) {
  const auto [l1, l2] = product.caches;
  const int64_t strip = strip_of(product);
  if (product.layout.form == Form::Depthwise) {
    // The block of the result shares L1 with the part of the image that it comes from.
    const int64_t columns = even_block(whole.columns, std::min(kMostDepthwiseColumns, most_columns),
                                       product.layout.width);
    return {even_block(whole.rows, l1 / 2 / columns, row_unit(product)), columns};
  }
  const int64_t depth = depth_block(product, whole);
  const int64_t a_depth = in_sums(product, product.layout.multiply_add->a, depth);
  const int64_t b_depth = in_sums(product, product.layout.multiply_add->b, whole.depth);
  // With one pass over the depth, a block that stays in L1 serves the epilogue best.
  // But the first block waits for b, so a b of some size must have many blocks to serve.
  const int64_t most_of_b = l2 / (whole.rows > kMostBlockRows * 2 ? kL2PerResidentB : kL2PerSmallB);
  const bool stays_in_l1 = depth >= whole.depth && b_depth * whole.columns <= most_of_b;
  const int64_t rows =
      even_block(whole.rows,
                 stays_in_l1 ? std::max(l1 / whole.columns, kLeastStrips * strip)
                             : std::min(l2 / kL2PerBlockOfA / a_depth, kMostBlockRows),
                 row_unit(product));
  const int64_t room = stays_in_l1 ? l1 : l2 / kL2PerBlockOfResult;
  if (streams_b(product.multiplication.general, whole.rows))
    most_columns = std::min(most_columns, kStreamedInATask / b_depth);
  return {rows, even_block(whole.columns, std::min(room / std::min(rows, whole.rows), most_columns),
                           column_unit(product, whole))};
}

/// Cuts further until the tasks divide evenly, or are so many that it hardly matters.
BlockSize share_among_threads(const Product& product, const Extents& whole, BlockSize block,
                              int64_t threads) {
  const int64_t strip = strip_of(product);
  const int64_t unit = column_unit(product, whole);
  while (true) {
    const int64_t down = ceil_div(whole.rows, block.rows);
    const int64_t across = ceil_div(whole.columns, block.columns);
    const int64_t tasks = whole.batches * whole.groups * down * across;
    if (tasks >= kTasksThatEvenOut * threads || tasks % threads == 0) return block;

    const int64_t shorter =
        std::min(round_up(ceil_div(whole.rows, down + 1), strip), block.rows - strip);
    const int64_t narrower =
        std::min(round_up(ceil_div(whole.columns, across + 1), unit), block.columns - unit);
    if (narrower > 0 && (block.columns >= block.rows || shorter <= 0)) {
      block.columns = narrower;
    } else if (shorter > 0) {
      block.rows = shorter;
    } else {
      return block;
    }
  }
}

}  // namespace

bool streams_b(const MicroKernel& kernel, int64_t rows) {
  return kernel.form == Form::Outer && kernel.packed && rows < 2 * kernel.rows;
}

PlainBlocks blocks_of(const PlainProduct& plan, SizeValues sizes, int64_t threads) {
  const Product& product = plan.product;
  const Extents whole = extents_of(product, sizes);
  const BlockSize block = share_among_threads(
      product, whole, fit_to_caches(product, whole, plan.most_columns), threads);
  const int64_t down = ceil_div(whole.rows, block.rows);
  const int64_t across = ceil_div(whole.columns, block.columns);
  return {.rows = block.rows,
          .columns = block.columns,
          .depth = cut_depth(product, sizes),
          .down = down,
          .across = across,
          // The threads split the larger operand, so that each reads its part of it once.
          .rows_outermost =
              whole.rows >= whole.groups * whole.columns || product.layout.form == Form::Depthwise,
          .tasks = whole.batches * whole.groups * down * across};
}

WinogradBlocks blocks_of(const WinogradProduct& plan, SizeValues sizes, int64_t threads) {
  const Product& direct = plan.direct;
  const int64_t tiles_down = ceil_div(sizes[plan.image.sizes[1]], plan.tile());
  const int64_t tiles_across = ceil_div(sizes[plan.image.sizes[2]], plan.tile());
  const int64_t all_tile_rows = sizes[plan.image.sizes[0]] * tiles_down;
  const int64_t all_columns = sizes[direct.columns];

  // A task's transformed inputs take half of L2.
  const int64_t tiles = std::max(direct.caches.l2 / 2 / (plan.points() * plan.channels),
                                 kLeastStrips * strip_of(direct));
  int64_t tile_rows = even_block(all_tile_rows, ceil_div(tiles, tiles_across), 1);
  int64_t column_shares = 1;
  // Tasks that share rows each transform them, so the columns are cut only for idle threads.
  if (const int64_t blocks = ceil_div(all_tile_rows, tile_rows); blocks >= threads) {
    tile_rows = ceil_div(all_tile_rows, round_up(blocks, threads));
  } else {
    column_shares = ceil_div(threads, blocks);
  }
  const int64_t columns = round_up(ceil_div(all_columns, column_shares), direct.layout.width);
  const int64_t column_blocks = ceil_div(all_columns, columns);
  return {.tiles_down = tiles_down,
          .tiles_across = tiles_across,
          .tile_rows = tile_rows,
          .columns = columns,
          .depth = cut_depth(plan.at_points, kLongestChain, sizes),
          .direct_depth = cut_depth(direct, sizes),
          .column_blocks = column_blocks,
          .tasks = ceil_div(all_tile_rows, tile_rows) * column_blocks};
}

ChainBlocks blocks_of(const ProductChain& plan, SizeValues sizes, int64_t threads) {
  const Extents whole = extents_of(plan.scores, sizes);
  const int64_t strip = strip_of(plan.scores);
  // Few enough rows that their scores stay in cache, whatever the number of keys.
  const int64_t in_cache = std::max(plan.scores.caches.l1 / whole.columns, kLeastStrips * strip);
  const int64_t for_threads = ceil_div(whole.rows * whole.batches, threads);
  const int64_t rows = even_block(whole.rows, std::min(in_cache, for_threads), strip);
  const int64_t down = ceil_div(whole.rows, rows);
  return {.rows = rows,
          .scores_depth = cut_depth(plan.scores, sizes),
          .mix_depth = cut_depth(plan.mix, sizes),
          .down = down,
          .tasks = whole.batches * down};
}

int64_t estimate_cycles(const Product& product, const ir::Binding& sizes) {
  const Extents whole = extents_of(product, sizes);
  const int64_t vectors =
      ceil_div(whole.groups * whole.columns, product.multiplication.general.lanes);
  const int64_t multiply_adds = whole.batches * std::max(whole.rows, kRowsBoundByLoads) *
                                ceil_div(whole.depth, product.layout.multiply_add->terms) *
                                product.layout.members * vectors;
  const bool runs_a_nest = product.epilogue && !product.in_registers;
  return multiply_adds / kMultiplyAddsPerCycle +
         (runs_a_nest ? estimate_cycles(*product.epilogue, sizes) : 0);
}

int64_t widest_block(const Product& product) {
  const Extents widest{.batches = 1,
                       .rows = least_of(product.rows),
                       .groups = 1,
                       .columns = product.columns.range().most,
                       .depth = product.depth.range().most};
  Extents at_strips = widest;
  at_strips.rows = std::max(widest.rows, 2 * strip_of(product));
  return std::max(fit_to_caches(product, widest, kMostBlockColumns).columns,
                  fit_to_caches(product, at_strips, kMostBlockColumns).columns);
}

bool may_need_several_passes(const Product& product) {
  const int64_t chain = longest_chain(product.layout, least_of(product.rows),
                                      least_of(product.columns), least_of(product.depth));
  return product.depth.range().most > round_down(chain, depth_unit(*product.layout.multiply_add));
}

}  // namespace braid::schedule
