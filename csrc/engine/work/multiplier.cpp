#include "engine/work/multiplier.h"

#include <algorithm>
#include <array>

#include "engine/work/packing.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace braid::engine {
namespace {

// The addend of a product with no bias.
alignas(schedule::kCacheLine) constexpr std::array<std::byte, 2048> kZeros{};

}  // namespace

Multiplier::Multiplier(const schedule::Multiplication& plan, Linker& linker)
    : plan_(&plan),
      a_bytes_(ir::size_of(plan.general.multiply_add->a)),
      b_bytes_(ir::size_of(plan.general.multiply_add->stored_b)),
      c_bytes_(ir::size_of(plan.general.multiply_add->sum)) {
  invariant(schedule::kMostPanels * plan.general.width * c_bytes_ <= std::ssize(kZeros),
            "the zeros cover the widest group of panels");
  if (plan.uses_general) linker.request(codegen::micro_kernel(plan.general), general_);
  if (plan.few_rows) linker.request(codegen::micro_kernel(*plan.few_rows), few_rows_);
  if (plan.finishing) linker.request(codegen::micro_kernel(*plan.finishing), finishing_);
}

void Multiplier::bind(const CallLayout& call, schedule::DepthCut cut) {
  taps_.bind(plan_->taps, call);
  tap_offsets_.resize(taps_.elements());
  taps_.list_positions({0, std::ssize(tap_offsets_)}, tap_offsets_.data());
  cut_ = cut;
  run_ = call[plan_->run];
  b_stride_ = call[plan_->b_stride];
  panel_stride_ = call[plan_->panel_stride];
}

codegen::MicroKernelArguments Multiplier::pack_b(codegen::MicroKernelArguments pass,
                                                 std::byte* panels) const {
  const int64_t width = plan_->general.width;
  const int64_t depth = pass.taps * pass.run;
  const Packing part{.source = static_cast<const std::byte*>(pass.b),
                     .stride = plan_->transposes_b ? panel_stride_ / width : b_stride_,
                     .depth = depth,
                     .columns = pass.last_column + 1,
                     .width = width,
                     .element_bytes = b_bytes_};
  (plan_->transposes_b ? pack_columns : pack_rows)(part, panels);
  pass.b = pass.next_b = panels;
  pass.b_stride = width;
  pass.panel_stride = depth * width;
  return pass;
}

void Multiplier::run_panels(const Block& block, codegen::MicroKernelFunction kernel,
                            int64_t first_panel, int64_t groups) const {
  const schedule::MicroKernel& shape = plan_->general;
  const int64_t first_column_bytes = first_panel * shape.width * c_bytes_;
  const int64_t strips = std::max<int64_t>(block.rows / shape.rows, 1);
  const std::byte* b = block.b + first_panel * panel_stride_ * b_bytes_;
  const std::byte* next_b =
      block.next_b != nullptr ? block.next_b : b + groups * panel_stride_ * b_bytes_;
  const int64_t k_bytes = (shape.form == ir::ProductLayout::Form::Dot ? 1 : b_stride_) * b_bytes_;
  const int64_t taps = std::ssize(tap_offsets_);
  const int64_t run = block.depth != 0 ? block.depth : run_;

  codegen::MicroKernelArguments arguments{
      .row_offsets = block.row_offsets,
      .rows = block.rows,
      .b = b,
      .b_stride = b_stride_,
      .panel_stride = panel_stride_,
      .panel_groups = groups,
      .last_column = block.columns - 1 - first_panel * shape.width,
      .prefetch_step =
          shape.packed ? ceil_div(shape.multiply_add->stored(shape.width) * b_bytes_, strips) : 0,
      .c = block.c + first_column_bytes,
      .c_stride = block.c_stride,
      .addend = block.bias != nullptr ? block.bias + first_column_bytes : kZeros.data(),
      .addend_row_stride = 0,
      .addend_column_stride = block.bias != nullptr ? 1 : 0,
      .finish = block.finish,
      .factors = block.factors};
  for (int64_t tap = 0, start = 0;;) {
    arguments.a = block.a + start * a_bytes_;
    arguments.tap_offsets = &tap_offsets_[tap];
    arguments.taps = std::min(cut_.taps, taps - tap);
    arguments.run = std::min(cut_.run, run - start);

    start += cut_.run;
    if (start >= run) std::tie(tap, start) = std::pair(tap + cut_.taps, 0);
    const bool is_last = tap >= taps;
    arguments.next_b = is_last ? next_b : b + (tap * run_ + start) * k_bytes;
    if (is_last && finishing_ != nullptr) {
      arguments.c = block.destination;
      kernel = finishing_;
    }
    if (plan_->packs_b || overruns_b(block, arguments.b, arguments.taps * arguments.run, groups)) {
      codegen::MicroKernelArguments on_panels = pack_b(arguments, block.panels);
      kernel(&on_panels);
    } else {
      kernel(&arguments);
    }
    if (is_last) return;

    arguments.b = arguments.next_b;
    arguments.addend = arguments.c;
    arguments.addend_row_stride = block.c_stride;
    arguments.addend_column_stride = 1;
  }
}

bool Multiplier::overruns_b(const Block& block, const void* start, int64_t depth,
                            int64_t panels) const {
  const int64_t reach = (depth - 1) * b_stride_ + panels * plan_->general.width;
  return block.b_end != nullptr &&
         reach * b_bytes_ > block.b_end - static_cast<const std::byte*>(start);
}

void Multiplier::operator()(const Block& block) const {
  const int64_t all = ceil_div(block.columns, plan_->general.width);
  // A ragged panel that is read in place takes in what lies beyond its columns, and those sums are
  // dropped. That needs no masks. Only where b ends is the panel copied.
  const int64_t panels =
      all - (overruns_b(block, block.b, std::ssize(tap_offsets_) * run_, all) ? 1 : 0);
  int64_t done = 0;
  if (const auto& few = plan_->few_rows; few && block.rows == few->rows) {
    // A group finishes its whole depth before the next starts, so b is read in the order stored.
    for (; done + few->panels <= panels; done += few->panels) run_panels(block, few_rows_, done, 1);
  }
  if (done < panels) run_panels(block, general_, done, panels - done);
  if (panels < all) run_panels(block, general_, panels, 1);
}

}  // namespace braid::engine
