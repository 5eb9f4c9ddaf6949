#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "schedule/nest.h"
#include "schedule/target.h"
#include "support/compile_options.h"

namespace braid::schedule {

struct Config {
  Target target;
  int64_t threads = 1;
  CompileOptions options;
};

/// Contents that are written once. A write in place makes a new buffer in the same memory, so that
/// all ordering between steps can be read off buffer numbers.
struct Buffer {
  enum class Space : uint8_t {
    Arena,
    Input,
    Output,
    Weight,
    Tile,  ///< only ever one block of it exists, in a thread's scratch
  };

  Space space;
  ir::DType dtype;
  int64_t length;
  int64_t slot = 0;  ///< of an input or output; for the arena, the offset in bytes
  const void* data = nullptr;
  BufferId previous = kNone;  ///< the contents that these overwrite
  BufferId storage = kNone;   ///< the first buffer in this memory, which alone says where it is
  bool overwritten = false;
  bool is_product = false;
};

struct Place {
  BufferId buffer;
  ir::Geometry geometry;

  Access access() const { return {buffer, geometry.strides, geometry.offset}; }
};

/// How a product is cut up. A task computes `rows` by `columns` of the result, `depth` at a time.
struct Blocking {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t tile_stride = 0;  ///< between rows of a block that is held in scratch
};

/// An ir::Product, and the loop nest, if any, that consumes each block while it is in cache.
struct Product {
  ir::ProductLayout layout;
  Place a;
  Place b;
  std::optional<Place> bias;
  std::optional<Place> transformed;
  BufferId result;
  int64_t columns;  ///< of one group
  Blocking blocking;
  std::optional<Nest> epilogue;

  ir::Geometry batch_axes(const Place& operand) const {
    return operand.geometry.axes(0, layout.batch_rank);
  }
  ir::Geometry row_axes() const { return a.geometry.axes(layout.batch_rank, group_axis()); }
  ir::Geometry depth_axes() const {
    const bool ends_in_columns = layout.form == ir::ProductLayout::Form::Depthwise;
    return a.geometry.axes(group_axis() + 1, a.geometry.rank() - (ends_in_columns ? 1 : 0));
  }
  int64_t group_axis() const { return layout.batch_rank + layout.row_rank; }
  int64_t batches() const { return batch_axes(a).numel(); }
  int64_t rows() const { return row_axes().numel(); }
  int64_t groups() const { return a.geometry.sizes[group_axis()]; }
  int64_t depth() const { return depth_axes().numel(); }
};

/// Products that run one after another on each block of rows. Of two, the first's epilogue makes
/// the second's left operand: that is attention, and its scores never exist whole.
struct Pipeline {
  std::vector<Product> products;
  /// If nonzero, row r of the scores is masked out after column r % causal_period.
  int64_t causal_period = 0;
};

/// An ir::ArgSort of contiguous rows.
struct Sort {
  Place source;
  BufferId result;
  int64_t count;
  ir::ArgSort order;
};

struct Step {
  std::variant<Nest, Pipeline, Sort> work;
  ir::Origins origins;
  int64_t launch = 0;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;  ///< in an order that may be run
  int64_t arena_bytes = 0;

  BufferId add_buffer(Buffer buffer);
  BufferId add_temporary(ir::DType dtype, int64_t length) {
    return add_buffer({Buffer::Space::Arena, dtype, length});
  }
  const Buffer& storage_of(BufferId buffer) const { return buffers[buffers[buffer].storage]; }
  /// Nothing but its readers can tell whether the buffer was ever written.
  bool is_private(BufferId buffer) const;
};

void erase_steps(std::vector<Step>& steps, const std::vector<bool>& marked);

/// Each buffer once.
std::vector<BufferId> reads_of(const Step& step);
std::vector<BufferId> writes_of(const Step& step);

/// For each step, the earlier steps that it must follow, in order.
std::vector<std::vector<int32_t>> dependencies(const Schedule& schedule);

/// How many steps read each buffer.
std::vector<int32_t> count_readers(const Schedule& schedule);

}  // namespace braid::schedule
