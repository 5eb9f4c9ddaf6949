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
  int64_t row_length = 0;       ///< if nonzero, it cuts the last loop, a reduced one, short
  int64_t columns_at_once = 1;  ///< that one iteration takes, if the columns are unrolled
};

/// Runs a nest's kernel on any rows and columns, as the few boxes that they make up.
class NestCall {
 public:
  NestCall(const schedule::Nest& nest, const Context& context);

  /// It may run afterwards, unless it has no rows or no columns.
  void bind(const CallLayout& call);

  uint32_t run(const Frame& frame, Range rows, Range columns, const Tiles& tiles = {}) const;
  uint32_t run_whole(const Frame& frame) const;

  int64_t rows() const { return rows_.count; }
  int64_t columns() const { return columns_.count; }
  const schedule::Nest& nest() const { return *nest_; }

 private:
  struct Operand {
    enum class Kind : uint8_t { Memory, Position, LoadedTile, StoredTile };
    Kind kind;
    int64_t element_bytes;
    Address address;
    int64_t position = 0;
  };

  /// Some of the loops, flattened.
  struct Axis {
    std::vector<int64_t> loops;
    std::vector<int64_t> spans;  ///< flat indices that one iteration of each loop covers
    int64_t count = 1;
  };

  static Axis loops_of(const schedule::Nest& nest, schedule::Loop::Kind kind);
  void flatten(Axis& axis) const;
  /// Sets the axis's loops to the largest box at the front of `range`, and returns its size.
  int64_t take_box(const Axis& axis, Range range, int64_t* corner, int64_t* extents) const;
  static int64_t origin(const Operand& operand, const Frame& frame, const Tiles& tiles,
                        int64_t tile_corner);

  const schedule::Nest* nest_;
  codegen::NestFunction function_ = nullptr;
  std::vector<int64_t> parameters_;  ///< begins with the strides
  std::vector<Operand> operands_;
  std::vector<int64_t> extents_;
  Axis rows_;
  Axis columns_;
};

}  // namespace braid::engine
