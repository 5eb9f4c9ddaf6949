#pragma once

#include "codegen/kernels/micro_kernel.h"
#include "engine/work/bound_window.h"
#include "schedule/products/blocking.h"

namespace braid::engine {

/// The operands of one block of a result.
struct Block {
  const std::byte* a;
  const int64_t* row_offsets;
  int64_t rows;
  const std::byte* b;                ///< at the block's first column
  const std::byte* bias;             ///< likewise; may be null
  const std::byte* b_end = nullptr;  ///< if a panel may reach beyond b
  int64_t columns;
  std::byte* c;  ///< with room for whole panels
  int64_t c_stride;
  /// The panel that the caller wants next, if it is not adjacent.
  const std::byte* next_b = nullptr;
  std::byte* destination = nullptr;  ///< with this, c holds only partial sums, and `finish` applies
  codegen::Finish finish{};
  std::byte* panels = nullptr;  ///< room for one pass's part of b, if that is packed
  codegen::Factors factors{};   ///< at the block's first row and column
  int64_t depth = 0;            ///< if nonzero, the one tap stops here
};

/// The loops around the micro-kernel: one pass over the block for each cut of the depth.
class Multiplier {
 public:
  Multiplier(const schedule::Multiplication& plan, Linker& linker);

  void bind(const CallLayout& call, schedule::DepthCut cut);
  void operator()(const Block& block) const;
  int64_t panel_stride() const { return panel_stride_; }

 private:
  /// The same pass, on a copy of its part of b.
  codegen::MicroKernelArguments pack_b(codegen::MicroKernelArguments pass, std::byte* panels) const;
  void run_panels(const Block& block, codegen::MicroKernelFunction kernel, int64_t first_panel,
                  int64_t groups) const;
  bool overruns_b(const Block& block, const void* start, int64_t depth, int64_t panels) const;

  const schedule::Multiplication* plan_;
  codegen::MicroKernelFunction general_ = nullptr;
  codegen::MicroKernelFunction few_rows_ = nullptr;
  codegen::MicroKernelFunction finishing_ = nullptr;
  int64_t a_bytes_;  ///< of one element
  int64_t b_bytes_;
  int64_t c_bytes_;

  BoundWindow taps_;
  std::vector<int64_t> tap_offsets_;
  schedule::DepthCut cut_{};
  int64_t run_ = 0;
  int64_t b_stride_ = 0;
  int64_t panel_stride_ = 0;
};

}  // namespace braid::engine
