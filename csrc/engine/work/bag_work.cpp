#include "codegen/kernels/bag_kernel.h"
#include "engine/work/work.h"
#include "schedule/loops/tasks.h"
#include "support/arithmetic.h"

namespace braid::engine {
namespace {

constexpr int64_t kCyclesPerLine = 8;  // when they come from beyond L2, many at a time

/// A task takes whole bags.
class BagWork final : public CopyableWork<BagWork> {
 public:
  BagWork(const schedule::Bags& bags, const Context& context) : bags_(bags) {
    const ir::DType table_type = context.schedule.buffers[bags.table.buffer].dtype;
    const ir::DType sum_type = ir::compute_type(table_type);
    const int64_t columns = bags.table.geometry.sizes[1].fixed();
    row_bytes_ = ir::size_of(sum_type, columns);
    context.linker.request(codegen::bag_kernel({table_type, columns, context.target.lanes(sum_type),
                                                bags.factors.has_value()}),
                           kernel_);
  }

  void bind(CallLayout& call) override {
    table_ = call.address(bags_.table);
    indices_ = call.address(bags_.indices);
    starts_ = call.address(bags_.starts);
    ends_ = call.address(bags_.ends);
    if (bags_.factors) factors_ = call.address(*bags_.factors);
    result_ = call.address(bags_.result);
    row_stride_ = call[bags_.table.geometry.strides[0]];
    index_count_ = call[bags_.indices.geometry.sizes[0]];
    bag_count_ = call[bags_.starts.geometry.sizes[0]];
    cycles =
        (index_count_ + bag_count_) * ceil_div(row_bytes_, schedule::kCacheLine) * kCyclesPerLine;
    bags_a_task_ = ceil_div(bag_count_, ceil_div(cycles, schedule::kTaskCycles));
    tasks = ceil_div(bag_count_, bags_a_task_);
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    const Range own = Range::block(task, bags_a_task_, bag_count_);
    const auto integers = [&](const Address& at) {
      return reinterpret_cast<const int64_t*>(at.in(frame));
    };
    const codegen::BagArguments arguments{.table = table_.in(frame),
                                          .row_stride = row_stride_,
                                          .indices = integers(indices_),
                                          .last_index = index_count_ - 1,
                                          .factors = bags_.factors ? factors_.in(frame) : nullptr,
                                          .starts = integers(starts_) + own.begin,
                                          .ends = integers(ends_) + own.begin,
                                          .bags = own.size(),
                                          .sums = result_.in(frame) + own.begin * row_bytes_};
    return kernel_(&arguments);
  }

 private:
  const schedule::Bags& bags_;
  codegen::BagFunction kernel_ = nullptr;
  int64_t row_bytes_;
  Address table_;
  Address indices_;
  Address starts_;
  Address ends_;
  Address factors_;
  Address result_;
  int64_t row_stride_ = 0;
  int64_t index_count_ = 0;
  int64_t bag_count_ = 0;
  int64_t bags_a_task_ = 0;
};

}  // namespace

std::unique_ptr<Work> make_work(const schedule::Bags& bags, const Context& context) {
  return std::make_unique<BagWork>(bags, context);
}

}  // namespace braid::engine
