#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "schedule/nest.h"
#include "schedule/products/product_plan.h"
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
  ir::Size length;
  int64_t slot = 0;  ///< of an input or output
  const void* data = nullptr;
  BufferId previous = kNone;  ///< the contents that these overwrite
  BufferId storage = kNone;   ///< the first buffer in this memory, which alone says where it is
  bool overwritten = false;
  bool is_product = false;
};

/// An ir::ArgSort of contiguous rows.
struct Sort {
  Place source;
  BufferId result;
  ir::Size count;
  ir::ArgSort order;
};

/// An ir::BagSum. The rows of the table are contiguous, and so is all else.
struct Bags {
  Place table;
  Place indices;
  Place starts;
  Place ends;
  std::optional<Place> factors;
  BufferId result;

  std::vector<Place> operands() const;
};

struct Schedule;

/// An ir::Loop: a schedule of its own, which runs once for each step.
struct Repeat {
  /// Contiguous memory for an input slot of the body. The states come first, with their initial
  /// values; after the first step, state i is what the step before left in output i.
  struct Input {
    Place first_step;
    ir::Size stride;  ///< from one step's elements to the next's; 0 if all read the same
  };

  /// A buffer that is not stacked has two rooms, which the steps take in turn. The last step takes
  /// the first room.
  struct Output {
    BufferId buffer;
    ir::Size length;  ///< of one step's part
    bool stacked;
  };

  ir::Size steps;
  int64_t states;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::shared_ptr<Schedule> body;
};

struct Step {
  std::variant<Nest, ProductPlan, Sort, Bags, Repeat> work;
  ir::Origins origins;
  int64_t launch = 0;
};

/// Where a buffer lies in the arena: just past the highest of some others.
struct Temporary {
  BufferId buffer;
  std::vector<BufferId> above;
};

struct Schedule {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;       ///< in an order that may be run
  std::vector<Temporary> arena;  ///< each after those that it lies above

  BufferId add_buffer(Buffer buffer);
  BufferId add_temporary(ir::DType dtype, const ir::Size& length) {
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
