#pragma once

#include "codegen/kernels/tile_kernel.h"
#include "engine/work/work.h"

namespace braid::engine {

/// The shape of a multiplication, apart from where its operands are.
struct Multiplication {
  ir::ProductLayout layout;
  ir::DType dtype;
  ir::DType a_dtype;
  ir::DType b_dtype;
  int64_t columns;
  int64_t rows;        ///< in all
  int64_t block_rows;  ///< in a call, at most
  ir::Geometry depth;  ///< where a row of a has its elements
  int64_t depth_block;
  int64_t b_stride;
  int64_t panel_stride;
  bool finishes = false;
  bool adds_residual = false;
};

/// The operands of one block of a result.
struct Block {
  const std::byte* a;
  const int64_t* row_offsets;
  int64_t rows;
  const std::byte* b;     ///< at the block's first column
  const std::byte* bias;  ///< likewise; may be null
  int64_t columns;
  std::byte* c;  ///< with room for whole panels
  int64_t c_stride;
  const std::byte* next_b =
      nullptr;  ///< the panel that the caller wants next, if it is not adjacent
  std::byte* destination = nullptr;  ///< with this, c holds only partial sums, and `finish` applies
  codegen::Finish finish{};
  int64_t depth = 0;  ///< if nonzero, the one tap stops here
};

/// The loops around the micro-kernel: one pass over the block for each stretch of the depth.
class Multiplier {
 public:
  Multiplier(const Multiplication& shape, const Context& context);

  void operator()(const Block& block) const;
  int64_t panel_stride() const { return shape_.panel_stride; }

 private:
  /// Some whole taps, or a part of one.
  struct Stretch {
    int64_t first_tap;
    int64_t taps;
    int64_t start;  ///< within the tap
    int64_t run;
    int64_t b_bytes;
  };

  void request_kernels(const Context& context);
  void cut_depth();
  void run_panels(const Block& block, codegen::TileFunction kernel, int64_t first_panel,
                  int64_t groups) const;

  Multiplication shape_;
  std::vector<int64_t> tap_offsets_;
  std::vector<Stretch> stretches_;
  int64_t strip_rows_;
  int64_t wide_panels_ = 0;  ///< that the few-row kernel takes at once; 0 if there is none
  codegen::TileFunction general_ = nullptr;
  codegen::TileFunction wide_ = nullptr;
  codegen::TileFunction finishing_ = nullptr;
};

/// The positions of some consecutive elements of a window.
void list_positions(const ir::Geometry& window, Range elements, int64_t* positions);

/// The position of one element.
int64_t position_of(const ir::Geometry& window, int64_t element);

}  // namespace braid::engine
