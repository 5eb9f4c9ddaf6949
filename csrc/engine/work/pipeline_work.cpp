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
                        product.layout.form == ir::ProductLayout::Form::Depthwise) {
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

/// For a block of queries: the scores, their softmax in place, and that times the values.
class AttentionWork final : public Work {
 public:
  AttentionWork(const Pipeline& pipeline, const Context& context, ScratchPlan scratch)
      : block_(pipeline.products[0].blocking),
        queries_(pipeline.products[0].rows()),
        keys_(pipeline.products[0].columns),
        features_(pipeline.products[1].columns),
        down_(ceil_div(queries_, block_.rows)),
        causal_period_(pipeline.causal_period),
        scores_(pipeline.products[0], block_.rows, context, scratch),
        mix_(pipeline.products[1], block_.rows, context, scratch, block_.tile_stride),
        weights_(scratch.reserve(scores_.tile_bytes(block_.rows))),
        result_(scratch.reserve(mix_.tile_bytes(block_.rows))) {
    tasks = pipeline.products[0].batches() * down_;
    cycles = scores_.cycles() + mix_.cycles();
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const int64_t batch = task / down_;
    const Range rows = Range::block(task % down_, block_.rows, queries_);
    const int64_t keys = visible_keys(rows + batch * queries_);
    std::byte* weights = frame.scratch + weights_;
    const uint32_t faults =
        scores_.run(frame, {batch, 0, rows, {0, keys}}, weights, nullptr, weights);
    return faults | mix_.run(frame, {batch, 0, rows, {0, features_}, keys}, frame.scratch + result_,
                             weights);
  }

 private:
  int64_t visible_keys(Range rows) const {
    if (causal_period_ == 0) return keys_;
    return std::min({keys_, causal_period_, rows.begin % causal_period_ + rows.size()});
  }

  schedule::Blocking block_;
  int64_t queries_;
  int64_t keys_;
  int64_t features_;
  int64_t down_;
  int64_t causal_period_;
  ProductCall scores_;
  ProductCall mix_;
  int64_t weights_;  ///< offsets in scratch
  int64_t result_;
};

}  // namespace

std::unique_ptr<Work> make_work(const Pipeline& pipeline, const Context& context) {
  const Product& first = pipeline.products.front();
  if (pipeline.products.size() == 2)
    return std::make_unique<AttentionWork>(pipeline, context, ScratchPlan(pipeline));
  if (first.layout.winograd_tile != 0) return make_winograd_work(pipeline, context);
  return std::make_unique<ProductWork>(first, context, ScratchPlan(pipeline));
}

}  // namespace braid::engine
