#pragma once

#include <array>
#include <optional>

#include "engine/work/multiplier.h"
#include "engine/work/nest_call.h"

namespace braid::engine {

/// A block of a product's result.
struct Part {
  int64_t batch;
  int64_t group;
  Range rows;
  Range columns;      ///< within the group
  int64_t depth = 0;  ///< if nonzero, a matrix product stops here
};

/// Hands out the pieces of a thread's scratch, as offsets.
class ScratchPlan {
 public:
  /// The kernels of the products' epilogues use the start.
  ScratchPlan(std::initializer_list<const schedule::Product*> products, const CallLayout& call);

  int64_t reserve(int64_t bytes);
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

/// Computes parts of one product, and hands them to its epilogue or stores them. A `tile` is
/// scratch for one part.
class ProductCall {
 public:
  ProductCall(const schedule::Product& product, const Context& context);

  /// A part will have at most `most_rows`.
  void bind(const CallLayout& call, int64_t most_rows, schedule::DepthCut cut,
            ScratchPlan& scratch);

  /// Multiplies and finishes.
  uint32_t run(const Frame& frame, const Part& part, std::byte* tile) const;
  /// The first of a chain: the epilogue turns the part, in place, into the second's left operand.
  uint32_t run_into_tile(const Frame& frame, const Part& part, std::byte* tile) const;
  /// The second of a chain.
  uint32_t run_from_tile(const Frame& frame, const Part& part, const std::byte* a_tile,
                         std::byte* tile) const;

  void multiply_into_tile(const Frame& frame, const Part& part, std::byte* tile) const;
  /// Takes a part that lies in `tile` to where it belongs.
  uint32_t finish(const Frame& frame, const Part& part, const std::byte* tile) const;

  const std::byte* a(const Frame& frame) const { return a_.in(frame); }
  /// From a column of the first batch and group on.
  std::span<const std::byte> b(const Frame& frame, int64_t column) const;
  const std::byte* bias(const Frame& frame, int64_t group, int64_t column) const;

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int64_t tile_stride() const { return tile_stride_; }
  int64_t tile_bytes(int64_t rows) const { return rows * tile_stride_ * bytes_; }

 private:
  /// The left operand of a part: its rows from `first_row` on, counted from `start`.
  struct Left {
    const std::byte* start;
    int64_t first_row;
  };

  Left left_in_memory(const Frame& frame, const Part& part) const;
  uint32_t run(const Frame& frame, const Part& part, Left a, std::byte* tile) const;
  void multiply(const Frame& frame, const Part& part, Left a, std::byte* c, int64_t c_stride) const;
  void aim_finish(const Frame& frame, const Part& part, Block& block) const;
  codegen::Factors factors(const Frame& frame, const Part& part) const;
  std::byte* result(const Frame& frame, const Part& part) const;

  const schedule::Product* product_;
  Multiplier multiplier_;
  std::optional<NestCall> epilogue_;
  int64_t bytes_;  ///< of one element of the result
  int64_t a_bytes_;
  int64_t b_bytes_;
  alignas(double) std::array<std::byte, 2 * sizeof(double)> bounds_{};

  Address a_;
  Address b_;
  Address bias_;
  Address result_;  ///< or the destination of an epilogue in registers
  Address residual_;
  Address a_scales_;
  Address a_terms_;
  Address b_scales_;
  Address b_terms_;
  int64_t stretches_ = 0;
  BoundWindow a_batches_;
  BoundWindow b_batches_;
  BoundWindow a_rows_;
  BoundWindow destination_rows_;
  int64_t a_group_stride_ = 0;
  int64_t b_group_stride_ = 0;
  int64_t b_length_ = 0;
  int64_t residual_stride_ = 0;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t result_stride_ = 0;
  int64_t tile_stride_ = 0;
  int64_t row_offsets_ = 0;  ///< in scratch
  int64_t destination_offsets_ = 0;
  int64_t panels_ = 0;
};

// One for each variant of schedule::ProductPlan.
std::unique_ptr<Work> make_product_work(const schedule::PlainProduct& plan, const Context& context);
std::unique_ptr<Work> make_product_work(const schedule::WinogradProduct& plan,
                                        const Context& context);
std::unique_ptr<Work> make_product_work(const schedule::ProductChain& plan, const Context& context);

}  // namespace braid::engine
