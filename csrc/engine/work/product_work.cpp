#include "engine/work/product_call.h"

namespace braid::engine {
namespace {

class PlainWork final : public CopyableWork<PlainWork> {
 public:
  PlainWork(const schedule::PlainProduct& plan, const Context& context)
      : plan_(plan),
        product_(plan.product, context),
        has_weights_(context.schedule.buffers[plan.product.b.buffer].space ==
                     schedule::Buffer::Space::Weight) {}

  void bind(CallLayout& call) override {
    blocks_ = blocks_of(plan_, call.sizes(), call.threads());
    ScratchPlan scratch({&plan_.product}, call);
    product_.bind(call, blocks_.rows, blocks_.depth, scratch);
    tile_ = scratch.reserve(product_.tile_bytes(std::min(blocks_.rows, product_.rows())));
    column_blocks_ = call[plan_.product.groups] * blocks_.across;
    tasks = blocks_.tasks;
    cycles = estimate_cycles(plan_.product, call.sizes());
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const int64_t in_batch = blocks_.down * column_blocks_;
    const int64_t block = task % in_batch;
    const int64_t row = blocks_.rows_outermost ? block / column_blocks_ : block % blocks_.down;
    const int64_t column = blocks_.rows_outermost ? block % column_blocks_ : block / blocks_.down;
    const Part part{
        .batch = task / in_batch,
        .group = column / blocks_.across,
        .rows = Range::block(row, blocks_.rows, product_.rows()),
        .columns = Range::block(column % blocks_.across, blocks_.columns, product_.columns())};
    return product_.run(frame, part, frame.scratch + tile_);
  }

  std::span<const std::byte> stream_from(int64_t task, const Frame& frame) const override {
    if (!has_weights_ || tasks != blocks_.across || !streams_b(plan_.product, product_.rows()))
      return {};
    return product_.b(frame, task * blocks_.columns);
  }

 private:
  const schedule::PlainProduct& plan_;
  ProductCall product_;
  bool has_weights_;
  schedule::PlainBlocks blocks_{};
  int64_t column_blocks_ = 0;  ///< of all groups
  int64_t tile_ = 0;           ///< an offset in scratch
};

}  // namespace

std::unique_ptr<Work> make_product_work(const schedule::PlainProduct& plan,
                                        const Context& context) {
  return std::make_unique<PlainWork>(plan, context);
}

std::unique_ptr<Work> make_work(const schedule::ProductPlan& plan, const Context& context) {
  return std::visit([&](const auto& algorithm) { return make_product_work(algorithm, context); },
                    plan);
}

}  // namespace braid::engine
