#include "schedule/products/block_products.h"

#include <algorithm>

#include "schedule/products/register_tile.h"
#include "schedule/products/softmax.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using Form = ir::ProductLayout::Form;

/// The terms that one accumulator adds in a row. More would round worse than eager does, and fewer
/// would not repay the pass over the result.
constexpr int64_t kLongestChain = 256;

/// The smallest multiple of `unit` that cuts `total` into no more blocks than `most` would.
int64_t even_block(int64_t total, int64_t most, int64_t unit) {
  const int64_t blocks = ceil_div(total, std::max(round_down(most, unit), unit));
  return round_up(ceil_div(total, blocks), unit);
}

/// Rows a large power of two apart would share cache sets.
int64_t staggered(int64_t stride) { return stride % 128 == 0 ? stride + 16 : stride; }

// A task multiplies a block of a, held in L2, by one panel of b after another:
//
//   for each depth block:  for each panel:  for each strip of rows:  micro-kernel
class Blocker {
 public:
  Blocker(Product& product, ir::DType dtype, const Config& config)
      : product_(product),
        block_(product.blocking),
        threads_(config.threads),
        width_(product.layout.width),
        strip_(tile_rows(config.target, product.layout)),
        l1_(config.target.l1_bytes / ir::size_of(dtype)),
        l2_(config.target.l2_bytes / ir::size_of(dtype)) {
    block_.depth = even_block(product.depth(), longest_depth(), depth_unit(product.layout));
  }

  void alone() {
    const int64_t rows = product_.rows();
    const int64_t columns = product_.columns;
    if (product_.layout.form == Form::Depthwise) {
      block_.columns = even_block(columns, 256, width_);
      block_.rows = even_block(rows, l1_ / 2 / block_.columns, strip_);
    } else {
      block_.rows = even_block(rows, std::min<int64_t>(l2_ / 3 / block_.depth, 192), strip_);
      // With one pass over the depth, a tile that stays in L1 serves the epilogue best.
      const bool one_pass = block_.depth >= product_.depth();
      const int64_t tile = one_pass && product_.depth() * columns <= l2_ / 2 ? l1_ : l2_ / 4;
      if (tile == l1_)
        block_.rows = even_block(rows, std::max<int64_t>(tile / columns, 8 * strip_), strip_);
      block_.columns = even_block(
          columns, std::min<int64_t>(tile / std::min(block_.rows, rows), 2048), column_unit());
    }
    share_among_threads();
    block_.tile_stride = staggered(block_.columns);
  }

  /// Whole rows, `rows` at a time.
  void chained(int64_t rows) {
    block_.rows = rows;
    block_.columns = round_up(product_.columns, width_);
    block_.tile_stride = staggered(block_.columns);
  }

  /// Here `rows` counts rows of tiles, and a task works through its columns `tile_stride` at a
  /// time.
  void winograd() {
    const int64_t side = product_.layout.winograd_tile;
    const ir::Shape image = product_.row_axes().sizes;
    const int64_t tile_rows = image[0] * ceil_div(image[1], side);
    const int64_t across = ceil_div(image[2], side);
    const int64_t channels = product_.depth() / 9;
    const int64_t tiles =
        std::max<int64_t>(l2_ / 2 / ((side + 2) * (side + 2) * channels), 8 * strip_);

    block_.depth = even_block(channels, kLongestChain, depth_unit(product_.layout));
    block_.rows = even_block(tile_rows, ceil_div(tiles, across), 1);
    block_.columns = round_up(product_.columns, width_);
    block_.tile_stride = width_ * std::max<int64_t>(32 / width_, 1);
    const int64_t blocks = ceil_div(tile_rows, block_.rows);
    if (blocks >= threads_) {
      block_.rows = ceil_div(tile_rows, round_up(blocks, threads_));
    } else {
      block_.columns = round_up(ceil_div(product_.columns, ceil_div(threads_, blocks)), width_);
    }
  }

 private:
  /// Eager sums a product with few rows as dot products, in many short chains, and to be as
  /// accurate so must Braid.
  int64_t longest_depth() const {
    if (product_.layout.form != Form::Outer) return 1024;
    if (product_.rows() > 16) return kLongestChain;
    if (product_.rows() > 8 || product_.depth() > 2048) return 128;
    return product_.depth() > 192 ? 64 : 32;
  }

  /// With few rows, the micro-kernel takes several panels at once.
  int64_t column_unit() const { return product_.rows() < strip_ ? 4 * width_ : width_; }

  /// Cuts further until the tasks divide evenly, or are so many that it hardly matters.
  void share_among_threads() {
    const int64_t rows = product_.rows();
    const int64_t columns = product_.columns;
    while (true) {
      const int64_t down = ceil_div(rows, block_.rows);
      const int64_t across = ceil_div(columns, block_.columns);
      const int64_t tasks = product_.batches() * product_.groups() * down * across;
      if (tasks % threads_ == 0 || tasks >= 8 * threads_) return;

      const int64_t shorter =
          std::min(round_up(ceil_div(rows, down + 1), strip_), block_.rows - strip_);
      const int64_t narrower = std::min(round_up(ceil_div(columns, across + 1), column_unit()),
                                        block_.columns - column_unit());
      if (narrower > 0 && (block_.columns >= block_.rows || shorter <= 0)) {
        block_.columns = narrower;
      } else if (shorter > 0) {
        block_.rows = shorter;
      } else {
        return;
      }
    }
  }

  Product& product_;
  Blocking& block_;
  int64_t threads_;
  int64_t width_;
  int64_t strip_;
  int64_t l1_;  ///< in elements
  int64_t l2_;
};

/// Few enough rows that scores and weights stay in cache, whatever the number of keys.
int64_t attention_rows(const Product& scores, ir::DType dtype, const Config& config) {
  const int64_t strip = tile_rows(config.target, scores.layout);
  const int64_t fitting = config.target.l1_bytes / ir::size_of(dtype) / scores.columns;
  const int64_t for_threads = ceil_div(scores.rows() * scores.batches(), config.threads);
  return even_block(scores.rows(), std::min(std::max(fitting, 8 * strip), for_threads), strip);
}

void restride_tiles(Product& product, const Schedule& schedule) {
  Nest& nest = *product.epilogue;
  for (Access& access : nest.accesses) {
    if (access.buffer == kNone || schedule.buffers[access.buffer].space != Buffer::Space::Tile)
      continue;
    for (int64_t l = 0; l < nest.rank(); ++l) {
      if (nest.loops[l].kind != Loop::Kind::Row) continue;
      access.strides[l] =
          access.strides[l] / (product.groups() * product.columns) * product.blocking.tile_stride;
    }
  }
  nest.coalesce_loops();
}

}  // namespace

void block_products(Schedule& schedule, const Config& config) {
  for (Step& step : schedule.steps) {
    auto* pipeline = std::get_if<Pipeline>(&step.work);
    if (pipeline == nullptr) continue;
    for (Product& product : pipeline->products) {
      const ir::DType dtype = schedule.buffers[product.result].dtype;
      Blocker blocker(product, dtype, config);
      if (pipeline->products.size() > 1) {
        blocker.chained(attention_rows(pipeline->products.front(), dtype, config));
      } else if (product.layout.winograd_tile != 0) {
        blocker.winograd();
      } else {
        blocker.alone();
      }
      if (product.epilogue) restride_tiles(product, schedule);
    }
    const std::optional<Nest>& softmax = pipeline->products.front().epilogue;
    if (softmax && pipeline->products.size() > 1) pipeline->causal_period = causal_period(*softmax);
  }
}

}  // namespace braid::schedule
