#include "engine/work/product_call.h"

namespace braid::engine {
namespace {

/// For a block of queries: the scores, their softmax in place, and that times the values.
class ChainWork final : public CopyableWork<ChainWork> {
 public:
  ChainWork(const schedule::ProductChain& plan, const Context& context)
      : plan_(plan), scores_(plan.scores, context), mix_(plan.mix, context) {}

  void bind(CallLayout& call) override {
    blocks_ = blocks_of(plan_, call.sizes(), call.threads());
    ScratchPlan scratch({&plan_.scores, &plan_.mix}, call);
    scores_.bind(call, blocks_.rows, blocks_.scores_depth, scratch);
    mix_.bind(call, blocks_.rows, blocks_.mix_depth, scratch);
    const int64_t rows = std::min(blocks_.rows, scores_.rows());
    weights_ = scratch.reserve(scores_.tile_bytes(rows));
    result_ = scratch.reserve(mix_.tile_bytes(rows));
    if (plan_.causal_period) causal_period_ = call[*plan_.causal_period];
    tasks = blocks_.tasks;
    cycles = estimate_cycles(plan_.scores, call.sizes()) + estimate_cycles(plan_.mix, call.sizes());
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const int64_t batch = task / blocks_.down;
    const Range rows = Range::block(task % blocks_.down, blocks_.rows, scores_.rows());
    const int64_t keys = visible_keys(rows + batch * scores_.rows());
    std::byte* weights = frame.scratch + weights_;
    const uint32_t faults =
        scores_.run_into_tile(frame, {.batch = batch, .rows = rows, .columns = {0, keys}}, weights);
    const Part mixed{.batch = batch, .rows = rows, .columns = {0, mix_.columns()}, .depth = keys};
    return faults | mix_.run_from_tile(frame, mixed, weights, frame.scratch + result_);
  }

 private:
  int64_t visible_keys(Range rows) const {
    if (!plan_.causal_period) return scores_.columns();
    return std::min({scores_.columns(), causal_period_, rows.begin % causal_period_ + rows.size()});
  }

  const schedule::ProductChain& plan_;
  ProductCall scores_;
  ProductCall mix_;
  schedule::ChainBlocks blocks_{};
  int64_t causal_period_ = 0;
  int64_t weights_ = 0;  ///< offsets in scratch
  int64_t result_ = 0;
};

}  // namespace

std::unique_ptr<Work> make_product_work(const schedule::ProductChain& plan,
                                        const Context& context) {
  return std::make_unique<ChainWork>(plan, context);
}

}  // namespace braid::engine
