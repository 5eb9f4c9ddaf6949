#include "engine/work/product_call.h"

#include <cstring>
#include <utility>

#include "schedule/loops/vectorize.h"
#include "support/arithmetic.h"

namespace braid::engine {
namespace {

using Form = ir::ProductLayout::Form;

Multiplication multiplication_of(const schedule::Product& product, int64_t most_rows,
                                 const schedule::Schedule& schedule,
                                 const std::optional<RegisterEpilogue>& finish) {
  const ir::Strides& strides = product.b.geometry.strides;
  const int64_t width = product.layout.width;
  const int64_t b_stride = strides[strides.size() - 2];
  const bool dots = product.layout.form == Form::Dot;
  return {product.layout,
          schedule.buffers[product.result].dtype,
          schedule.buffers[product.a.buffer].dtype,
          schedule.buffers[product.b.buffer].dtype,
          product.columns,
          product.rows(),
          std::min(most_rows, product.rows()),
          product.depth_axes(),
          product.blocking.depth,
          !dots && product.depth() == 1 ? width : b_stride,
          dots ? width * b_stride : strides[strides.size() - 3],
          finish.has_value(),
          finish && finish->residual};
}

}  // namespace

ScratchPlan::ScratchPlan(const schedule::Pipeline& pipeline) {
  for (const schedule::Product& product : pipeline.products) {
    if (product.epilogue) bytes_ = std::max(bytes_, codegen::nest_scratch_bytes(*product.epilogue));
  }
}

int64_t ScratchPlan::reserve(int64_t bytes) {
  return std::exchange(bytes_, bytes_ + round_up(bytes, schedule::kCacheLine));
}

ProductCall::ProductCall(const schedule::Product& product, int64_t most_rows,
                         const Context& context, ScratchPlan& scratch,
                         std::optional<int64_t> chained_stride)
    : in_registers_(RegisterEpilogue::match(product, context.schedule)),
      multiplier_(multiplication_of(product, most_rows, context.schedule, in_registers_), context),
      a_(context.schedule, product.a),
      b_(context.schedule, product.b),
      result_(context.schedule, product.result, 0),
      a_batches_(product.batch_axes(product.a).coalesced()),
      b_batches_(product.batch_axes(product.b).coalesced()),
      a_rows_(chained_stride ? ir::Geometry{{product.rows()}, {*chained_stride}}
                             : product.row_axes().coalesced()),
      a_group_stride_(product.a.geometry.strides[product.group_axis()]),
      a_column_stride_(product.layout.form == Form::Depthwise ? 1 : 0),
      b_group_stride_(product.b.geometry.strides[product.layout.batch_rank]),
      rows_(product.rows()),
      columns_(product.columns),
      result_stride_(product.groups() * columns_),
      width_(product.layout.width),
      tile_stride_(product.blocking.tile_stride),
      bytes_(ir::size_of(context.schedule.buffers[product.result].dtype)),
      a_bytes_(ir::size_of(context.schedule.buffers[product.a.buffer].dtype)),
      b_bytes_(ir::size_of(context.schedule.buffers[product.b.buffer].dtype)),
      row_offsets_(scratch.reserve(most_rows * 8)),
      destination_offsets_(scratch.reserve(most_rows * 8)) {
  if (product.bias) bias_.emplace(context.schedule, *product.bias);
  // Two FMAs a cycle, unless so few rows share each load of b that the loads set the pace.
  const int64_t vectors = ceil_div(result_stride_ * bytes_, context.target.vector_bytes);
  const int64_t terms = product.depth() * product.layout.members;
  cycles_ = product.batches() * std::max<int64_t>(rows_, 3) * terms * vectors / 2;
  if (product.epilogue && !in_registers_) {
    epilogue_.emplace(*product.epilogue, context);
    cycles_ += schedule::estimate_cycles(*product.epilogue);
  }
}

const std::byte* ProductCall::bias(const Frame& frame, const Part& part) const {
  return bias_ ? bias_->in(frame) +
                     (part.group * round_up(columns_, width_) + part.columns.begin) * bytes_
               : nullptr;
}

std::byte* ProductCall::result(const Frame& frame, const Part& part) const {
  const int64_t row = part.batch * rows_ + part.rows.begin;
  return result_.in(frame) +
         (row * result_stride_ + part.group * columns_ + part.columns.begin) * bytes_;
}

void ProductCall::multiply(const Frame& frame, const Part& part, std::byte* c, int64_t c_stride,
                           const std::byte* a_tile) const {
  auto* row_offsets = reinterpret_cast<int64_t*>(frame.scratch + row_offsets_);
  list_positions(a_rows_, a_tile != nullptr ? Range{0, part.rows.size()} : part.rows, row_offsets);
  const int64_t a_start = position_of(a_batches_, part.batch) + part.group * a_group_stride_ +
                          part.columns.begin * a_column_stride_;
  const int64_t b_start = position_of(b_batches_, part.batch) + part.group * b_group_stride_ +
                          part.columns.begin / width_ * multiplier_.panel_stride();
  Block block{a_tile != nullptr ? a_tile : a_.in(frame) + a_start * a_bytes_,
              row_offsets,
              part.rows.size(),
              b_.in(frame) + b_start * b_bytes_,
              bias(frame, part),
              part.columns.size(),
              c,
              c_stride};
  block.depth = part.depth;
  if (in_registers_) {
    const Range rows = part.rows + part.batch * rows_;
    const int64_t column = part.group * columns_ + part.columns.begin;
    auto* offsets = reinterpret_cast<int64_t*>(frame.scratch + destination_offsets_);
    list_positions(in_registers_->rows, rows, offsets);
    block.destination = in_registers_->destination.in(frame) + column * bytes_;
    block.finish = {offsets, nullptr, in_registers_->residual_stride, in_registers_->bounds.data()};
    if (in_registers_->residual) {
      block.finish.residual = in_registers_->residual->in(frame) +
                              (rows.begin * in_registers_->residual_stride + column) * bytes_;
    }
  }
  multiplier_(block);
}

uint32_t ProductCall::finish(const Frame& frame, const Part& part, const std::byte* tile,
                             std::byte* next_tile) const {
  if (epilogue_) {
    const Range rows = part.rows + part.batch * rows_;
    if (next_tile == nullptr)
      return epilogue_->run(frame, rows, part.columns + part.group * columns_,
                            {tile, nullptr, tile_stride_});
    // A softmax has reduced loops in place of columns.
    const int64_t shortened = part.columns.end < columns_ ? part.columns.end : 0;
    return epilogue_->run(frame, rows, {0, 1}, {tile, next_tile, tile_stride_, shortened});
  }
  std::byte* out = result(frame, part);
  for (int64_t row = 0; row < part.rows.size(); ++row) {
    std::memcpy(out + row * result_stride_ * bytes_, tile + tile_bytes(row),
                part.columns.size() * bytes_);
  }
  return 0;
}

uint32_t ProductCall::run(const Frame& frame, const Part& part, std::byte* tile,
                          const std::byte* a_tile, std::byte* next_tile) const {
  if (!epilogue_ && !in_registers_ && part.columns.size() % width_ == 0) {
    multiply(frame, part, result(frame, part), result_stride_, a_tile);
    return 0;
  }
  multiply(frame, part, tile, tile_stride_, a_tile);
  return in_registers_ ? 0 : finish(frame, part, tile, next_tile);
}

}  // namespace braid::engine
