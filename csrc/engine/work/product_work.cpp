#include "engine/work/product_call.h"
#include "schedule/loops/tasks.h"
#include "support/arithmetic.h"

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
    cycles = estimate_cycles(plan_.product, call.sizes());
    // Taking a task waits for the last one's stores, so many tiny matrices make one.
    const bool is_one_block = blocks_.down * column_blocks_ == 1;
    blocks_a_task_ =
        is_one_block
            ? std::max<int64_t>(
                  blocks_.tasks / std::max(cycles / schedule::kTaskCycles, call.threads()), 1)
            : 1;
    tasks = ceil_div(blocks_.tasks, blocks_a_task_);
    scratch_bytes = scratch.bytes();
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    uint32_t faults = 0;
    const Range numbers = Range::block(task, blocks_a_task_, blocks_.tasks);
    for (int64_t number = numbers.begin; number < numbers.end; ++number)
      faults |= product_.run(frame, part(number), frame.scratch + tile_);
    return faults;
  }

  std::span<const std::byte> stream_from(int64_t task, const Frame& frame) const override {
    if (!has_weights_ || tasks != blocks_.across ||
        !streams_b(plan_.product.multiplication.general, product_.rows()))
      return {};
    return product_.b(frame, task * blocks_.columns);
  }

 private:
  Part part(int64_t number) const {
    const int64_t in_batch = blocks_.down * column_blocks_;
    const int64_t block = number % in_batch;
    const int64_t row = blocks_.rows_outermost ? block / column_blocks_ : block % blocks_.down;
    const int64_t column = blocks_.rows_outermost ? block % column_blocks_ : block / blocks_.down;
    return {.batch = number / in_batch,
            .group = column / blocks_.across,
            .rows = Range::block(row, blocks_.rows, product_.rows()),
            .columns = Range::block(column % blocks_.across, blocks_.columns, product_.columns())};
  }

  const schedule::PlainProduct& plan_;
  ProductCall product_;
  bool has_weights_;
  schedule::PlainBlocks blocks_{};
  int64_t blocks_a_task_ = 1;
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
