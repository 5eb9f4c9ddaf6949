#include "engine/work/product_call.h"

#include <cstring>
#include <utility>

#include "support/arithmetic.h"

namespace braid::engine {
namespace {

constexpr int64_t kOffsetBytes = sizeof(int64_t);

template <typename T>
void write_bounds(const schedule::RegisterEpilogue& epilogue, std::byte* memory) {
  const std::array bounds{static_cast<T>(epilogue.least), static_cast<T>(epilogue.greatest)};
  std::memcpy(memory, bounds.data(), sizeof(bounds));
}

}  // namespace

ScratchPlan::ScratchPlan(std::initializer_list<const schedule::Product*> products,
                         const CallLayout& call) {
  for (const schedule::Product* product : products) {
    if (product->epilogue)
      bytes_ = std::max(bytes_, codegen::nest_scratch_bytes(*product->epilogue, call.sizes()));
  }
}

int64_t ScratchPlan::reserve(int64_t bytes) {
  return std::exchange(bytes_, bytes_ + round_up(bytes, schedule::kCacheLine));
}

ProductCall::ProductCall(const schedule::Product& product, const Context& context)
    : product_(&product),
      multiplier_(product.multiplication, context.linker),
      bytes_(ir::size_of(product.layout.multiply_add->sum)),
      a_bytes_(ir::size_of(product.layout.multiply_add->a)),
      b_bytes_(ir::size_of(product.layout.multiply_add->stored_b)) {
  if (product.in_registers) {
    const bool is_float = product.layout.result_type() == ir::DType::Float32;
    (is_float ? write_bounds<float> : write_bounds<double>)(*product.in_registers, bounds_.data());
  } else if (product.epilogue) {
    epilogue_.emplace(*product.epilogue, context);
  }
}

void ProductCall::bind(const CallLayout& call, int64_t most_rows, schedule::DepthCut cut,
                       ScratchPlan& scratch) {
  const schedule::Product& product = *product_;
  multiplier_.bind(call, cut);
  if (epilogue_) epilogue_->bind(call);
  a_ = call.address(product.a);
  b_ = call.address(product.b);
  if (product.bias) bias_ = call.address(*product.bias);
  if (const auto& factors = product.factors) {
    stretches_ = call[product.depth] / product.layout.stretch;
    a_scales_ = call.address(factors->a_scales);
    a_terms_ = call.address(factors->a_terms);
    b_terms_ = call.address(factors->b_terms);
    if (factors->b_scales) b_scales_ = call.address(*factors->b_scales);
  }
  a_batches_.bind(product.a_batches, call);
  b_batches_.bind(product.b_batches, call);
  a_rows_.bind(product.a_rows, call);
  a_group_stride_ = call[product.a_group_stride()];
  b_group_stride_ = call[product.b_group_stride()];
  rows_ = call[product.rows];
  columns_ = call[product.columns];
  result_stride_ = call[product.groups] * columns_;
  tile_stride_ = call[product.tile_stride];
  row_offsets_ = scratch.reserve(most_rows * kOffsetBytes);
  if (product.multiplication.packs_b) panels_ = scratch.reserve(cut.run * tile_stride_ * b_bytes_);
  if (const auto& length = product.multiplication.ragged_b_length) {
    b_length_ = call[*length];
    panels_ = scratch.reserve(cut.taps * cut.run * product.layout.width * b_bytes_);
  }

  const std::optional<schedule::RegisterEpilogue>& finish = product.in_registers;
  result_ = finish ? call.address(finish->destination) : call.address(product.result);
  if (!finish) return;
  destination_rows_.bind(finish->destination.geometry, call);
  destination_offsets_ = scratch.reserve(most_rows * kOffsetBytes);
  if (finish->residual) {
    residual_ = call.address(*finish->residual);
    residual_stride_ = call[finish->residual->geometry.strides[0]];
  }
}

std::span<const std::byte> ProductCall::b(const Frame& frame, int64_t column) const {
  const auto start_of = [&](int64_t first) {
    return b_.in(frame) + first / product_->layout.width * multiplier_.panel_stride() * b_bytes_;
  };
  return {start_of(column), start_of(columns_)};
}

const std::byte* ProductCall::bias(const Frame& frame, int64_t group, int64_t column) const {
  if (!product_->bias) return nullptr;
  return bias_.in(frame) + (group * round_up(columns_, product_->layout.width) + column) * bytes_;
}

codegen::Factors ProductCall::factors(const Frame& frame, const Part& part) const {
  const schedule::MicroKernel& kernel = product_->multiplication.general;
  const auto of_a = [&](const Address& start) {
    return reinterpret_cast<const float*>(start.in(frame)) + part.rows.begin * stretches_;
  };
  const auto of_b = [&](const Address& start, std::optional<ir::DType> type) {
    return type ? start.in(frame) + ir::size_of(*type, part.columns.begin * stretches_) : nullptr;
  };
  return {of_a(a_scales_), of_a(a_terms_), of_b(b_scales_, kernel.b_scales),
          of_b(b_terms_, kernel.b_terms)};
}

std::byte* ProductCall::result(const Frame& frame, const Part& part) const {
  const int64_t row = part.batch * rows_ + part.rows.begin;
  return result_.in(frame) +
         (row * result_stride_ + part.group * columns_ + part.columns.begin) * bytes_;
}

ProductCall::Left ProductCall::left_in_memory(const Frame& frame, const Part& part) const {
  const bool has_columns = product_->layout.form == ir::ProductLayout::Form::Depthwise;
  const int64_t start = a_batches_.position_of(part.batch) + part.group * a_group_stride_ +
                        (has_columns ? part.columns.begin : 0);
  return {a_.in(frame) + start * a_bytes_, part.rows.begin};
}

void ProductCall::aim_finish(const Frame& frame, const Part& part, Block& block) const {
  const Range rows = part.rows + part.batch * rows_;
  const int64_t column = part.group * columns_ + part.columns.begin;
  auto* offsets = reinterpret_cast<int64_t*>(frame.scratch + destination_offsets_);
  destination_rows_.list_positions(rows, offsets);
  block.destination = result_.in(frame) + column * bytes_;
  block.finish = {
      .row_offsets = offsets, .residual_stride = residual_stride_, .bounds = bounds_.data()};
  if (product_->in_registers->residual)
    block.finish.residual = residual_.in(frame) + (rows.begin * residual_stride_ + column) * bytes_;
}

void ProductCall::multiply(const Frame& frame, const Part& part, Left a, std::byte* c,
                           int64_t c_stride) const {
  auto* row_offsets = reinterpret_cast<int64_t*>(frame.scratch + row_offsets_);
  a_rows_.list_positions(Range{0, part.rows.size()} + a.first_row, row_offsets);
  const int64_t b_start = b_batches_.position_of(part.batch) + part.group * b_group_stride_ +
                          part.columns.begin / product_->layout.width * multiplier_.panel_stride();
  Block block{.a = a.start,
              .row_offsets = row_offsets,
              .rows = part.rows.size(),
              .b = b_.in(frame) + b_start * b_bytes_,
              .bias = bias(frame, part.group, part.columns.begin),
              .columns = part.columns.size(),
              .c = c,
              .c_stride = c_stride,
              .depth = part.depth};
  block.panels = frame.scratch + panels_;
  if (b_length_ > 0) block.b_end = b_.in(frame) + b_length_ * b_bytes_;
  if (product_->factors) block.factors = factors(frame, part);
  if (product_->in_registers) aim_finish(frame, part, block);
  multiplier_(block);
}

void ProductCall::multiply_into_tile(const Frame& frame, const Part& part, std::byte* tile) const {
  multiply(frame, part, left_in_memory(frame, part), tile, tile_stride_);
}

uint32_t ProductCall::finish(const Frame& frame, const Part& part, const std::byte* tile) const {
  if (epilogue_) {
    return epilogue_->run(frame, part.rows + part.batch * rows_,
                          part.columns + part.group * columns_,
                          {.loaded = tile,
                           .row_stride = tile_stride_,
                           .columns_at_once = result_stride_ / epilogue_->columns()});
  }
  std::byte* out = result(frame, part);
  for (int64_t row = 0; row < part.rows.size(); ++row) {
    std::memcpy(out + row * result_stride_ * bytes_, tile + tile_bytes(row),
                part.columns.size() * bytes_);
  }
  return 0;
}

uint32_t ProductCall::run(const Frame& frame, const Part& part, Left a, std::byte* tile) const {
  const bool fits = product_->multiplication.general.has_ragged_c ||
                    part.columns.size() % product_->layout.width == 0;
  if (!product_->epilogue && fits) {
    multiply(frame, part, a, result(frame, part), result_stride_);
    return 0;
  }
  multiply(frame, part, a, tile, tile_stride_);
  return product_->in_registers ? 0 : finish(frame, part, tile);
}

uint32_t ProductCall::run(const Frame& frame, const Part& part, std::byte* tile) const {
  return run(frame, part, left_in_memory(frame, part), tile);
}

uint32_t ProductCall::run_into_tile(const Frame& frame, const Part& part, std::byte* tile) const {
  multiply_into_tile(frame, part, tile);
  // A softmax has reduced loops in place of columns.
  return epilogue_->run(frame, part.rows + part.batch * rows_, {0, 1},
                        {.loaded = tile,
                         .stored = tile,
                         .row_stride = tile_stride_,
                         .row_length = part.columns.end < columns_ ? part.columns.end : 0});
}

uint32_t ProductCall::run_from_tile(const Frame& frame, const Part& part, const std::byte* a_tile,
                                    std::byte* tile) const {
  return run(frame, part, Left{a_tile, 0}, tile);
}

}  // namespace braid::engine
