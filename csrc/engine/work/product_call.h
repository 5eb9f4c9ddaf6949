#pragma once

#include <optional>

#include "engine/work/multiplier.h"
#include "engine/work/nest_call.h"
#include "engine/work/register_epilogue.h"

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
  /// Kernels of nests use the start.
  explicit ScratchPlan(const schedule::Pipeline& pipeline);

  int64_t reserve(int64_t bytes);
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

/// Computes parts of one product, and hands them to its epilogue or stores them.
class ProductCall {
 public:
  /// A call has at most `most_rows`. With `chained_stride`, a is a tile whose rows lie that far
  /// apart.
  ProductCall(const schedule::Product& product, int64_t most_rows, const Context& context,
              ScratchPlan& scratch, std::optional<int64_t> chained_stride = {});

  /// Multiplies and finishes. `tile` is scratch; `a_tile` and `next_tile` link a chain.
  uint32_t run(const Frame& frame, const Part& part, std::byte* tile,
               const std::byte* a_tile = nullptr, std::byte* next_tile = nullptr) const;

  void multiply(const Frame& frame, const Part& part, std::byte* c, int64_t c_stride,
                const std::byte* a_tile = nullptr) const;
  /// Takes a part that lies in `tile` to where it belongs.
  uint32_t finish(const Frame& frame, const Part& part, const std::byte* tile,
                  std::byte* next_tile = nullptr) const;

  const std::byte* a(const Frame& frame) const { return a_.in(frame); }
  const std::byte* bias(const Frame& frame, const Part& part) const;

  int64_t tile_bytes(int64_t rows) const { return rows * tile_stride_ * bytes_; }
  /// Roughly, for the whole product with its epilogue.
  int64_t cycles() const { return cycles_; }

 private:
  std::byte* result(const Frame& frame, const Part& part) const;

  std::optional<RegisterEpilogue> in_registers_;
  Multiplier multiplier_;
  std::optional<NestCall> epilogue_;
  Address a_;
  Address b_;
  std::optional<Address> bias_;
  Address result_;
  ir::Geometry a_batches_;
  ir::Geometry b_batches_;
  ir::Geometry a_rows_;
  int64_t a_group_stride_;
  int64_t a_column_stride_;
  int64_t b_group_stride_;
  int64_t rows_;
  int64_t columns_;
  int64_t result_stride_;
  int64_t width_;
  int64_t tile_stride_;
  int64_t bytes_;
  int64_t a_bytes_;
  int64_t b_bytes_;
  int64_t row_offsets_;  ///< in scratch
  int64_t destination_offsets_;
  int64_t cycles_;
};

std::unique_ptr<Work> make_winograd_work(const schedule::Pipeline& pipeline,
                                         const Context& context);

}  // namespace braid::engine
