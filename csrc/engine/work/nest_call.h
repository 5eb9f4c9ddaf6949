#pragma once

#include "codegen/kernels/nest_kernel.h"
#include "engine/work/work.h"

namespace braid::engine {

/// Where the blocks are that stand for a nest's Tile buffers: the first element of the rows and
/// columns being run.
struct Tiles {
  const std::byte* loaded = nullptr;
  std::byte* stored = nullptr;
  int64_t row_stride = 0;
  int64_t row_length = 0;  ///< if nonzero, it cuts the last loop, a reduced one, short
};

/// Runs a nest's kernel on any rows and columns, as the few boxes that they make up.
class NestCall {
 public:
  NestCall(const schedule::Nest& nest, const Context& context);

  uint32_t run(const Frame& frame, Range rows, Range columns, const Tiles& tiles = {}) const;
  uint32_t run_whole(const Frame& frame) const;

  int64_t rows() const { return rows_.count; }
  int64_t columns() const { return columns_.count; }

 private:
  struct Operand {
    enum class Kind : uint8_t { Memory, Position, LoadedTile, StoredTile };
    Kind kind;
    Address address;
    int64_t offset;
    int64_t element_bytes;
  };

  /// Some of the loops, flattened.
  struct Axis {
    std::vector<int64_t> loops;
    std::vector<int64_t> spans;  ///< flat indices that one iteration of each loop covers
    int64_t count = 1;
  };

  static Axis flatten(const schedule::Nest& nest, schedule::Loop::Kind kind);
  /// Sets the axis's loops to the largest box at the front of `range`, and returns its size.
  int64_t take_box(const Axis& axis, Range range, int64_t* corner, int64_t* extents) const;
  static int64_t origin(const Operand& operand, const Frame& frame, const Tiles& tiles,
                        int64_t tile_corner);

  codegen::NestFunction function_ = nullptr;
  std::vector<int64_t> parameters_;  ///< begins with the strides
  std::vector<Operand> operands_;
  ir::Shape extents_;
  Axis rows_;
  Axis columns_;
};

}  // namespace braid::engine
