#include "engine/work/product_call.h"
#include "support/arithmetic.h"

namespace braid::engine {
namespace {

using schedule::Pipeline;
using schedule::Product;

class ProductWork final : public Work {
 public:
  ProductWork(const Product& product, const Context& context, ScratchPlan scratch)
      : call_(product, product.blocking.rows, context, scratch),
        block_(product.blocking),
        rows_(product.rows()),
        columns_(product.columns),
        groups_(product.groups()),
        down_(ceil_div(rows_, block_.rows)),
        across_(ceil_div(columns_, block_.columns)),
        tile_(scratch.reserve(call_.tile_bytes(block_.rows))),
        rows_outermost_(rows_ >= groups_ * columns_ ||
                        product.layout.form == ir::Product::Form::Depthwise) {
    tasks = product.batches() * down_ * groups_ * across_;
    cycles = call_.cycles();
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const int64_t wide = groups_ * across_;
    const int64_t block = task % (down_ * wide);
    const int64_t row = rows_outermost_ ? block / wide : block % down_;
    const int64_t column = rows_outermost_ ? block % wide : block / down_;
    const Part part{task / (down_ * wide), column / across_, Range::block(row, block_.rows, rows_),
                    Range::block(column % across_, block_.columns, columns_)};
    return call_.run(frame, part, frame.scratch + tile_);
  }

 private:
  ProductCall call_;
  schedule::Blocking block_;
  int64_t rows_;
  int64_t columns_;
  int64_t groups_;
  int64_t down_;
  int64_t across_;
  int64_t tile_;
  bool rows_outermost_;  ///< so that the threads split the larger operand, and each reads its part
                         ///< once
};

/// For a block of queries: scores, then softmax into a second tile, then that tile times the
/// values.
class AttentionWork final : public Work {
 public:
  AttentionWork(const Product& first, const Product& second, const Context& context,
                ScratchPlan scratch)
      : scores_(first, first.blocking.rows, context, scratch),
        mix_(second, first.blocking.rows, context, scratch, first.blocking.tile_stride),
        block_rows_(first.blocking.rows),
        queries_(first.rows()),
        keys_(first.columns),
        features_(second.columns),
        down_(ceil_div(queries_, block_rows_)),
        tile_(scratch.reserve(
            std::max(scores_.tile_bytes(block_rows_), mix_.tile_bytes(block_rows_)))),
        weights_(scratch.reserve(block_rows_ * first.blocking.tile_stride *
                                 ir::size_of(context.schedule.buffers[second.a.buffer].dtype))) {
    tasks = first.batches() * down_;
    cycles = scores_.cycles() + mix_.cycles();
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const Range rows = Range::block(task % down_, block_rows_, queries_);
    std::byte* tile = frame.scratch + tile_;
    std::byte* weights = frame.scratch + weights_;
    const uint32_t faults =
        scores_.run(frame, {task / down_, 0, rows, {0, keys_}}, tile, nullptr, weights);
    return faults | mix_.run(frame, {task / down_, 0, rows, {0, features_}}, tile, weights);
  }

 private:
  ProductCall scores_;
  ProductCall mix_;
  int64_t block_rows_;
  int64_t queries_;
  int64_t keys_;
  int64_t features_;
  int64_t down_;
  int64_t tile_;
  int64_t weights_;
};

}  // namespace

std::unique_ptr<Work> make_work(const Pipeline& pipeline, const Context& context) {
  const Product& first = pipeline.products.front();
  if (pipeline.products.size() == 2) {
    return std::make_unique<AttentionWork>(first, pipeline.products.back(), context,
                                           ScratchPlan(pipeline));
  }
  if (first.layout.winograd_tile != 0) return make_winograd_work(pipeline, context);
  return std::make_unique<ProductWork>(first, context, ScratchPlan(pipeline));
}

}  // namespace braid::engine
