#include "schedule/verify.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "schedule/plan_memory.h"
#include "support/arithmetic.h"

// This follows each element of memory through the launches. It shares no reasoning with the passes,
// which go by buffer numbers and by windows.

namespace braid::schedule {
namespace {

using Space = Buffer::Space;

class Fault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Some elements of a buffer that a step reads or writes.
struct Touch {
  BufferId buffer;
  ir::Geometry window;
  bool is_indirect = false;  ///< the data move each element further along
};

/// What a step reads, and what it writes.
struct Touches {
  std::vector<Touch> reads;
  std::vector<Touch> writes;
};

class TouchLister {
 public:
  explicit TouchLister(const Schedule& schedule) : schedule_(schedule) {}

  Touches list(const Step& step) && {
    std::visit([this](const auto& work) { this->add(work); }, step.work);
    const auto is_tile = [&](const Touch& touch) {
      return schedule_.buffers[touch.buffer].space == Space::Tile;
    };
    std::erase_if(touches_.reads, is_tile);
    std::erase_if(touches_.writes, is_tile);
    return std::move(touches_);
  }

 private:
  static Touch touch(const Place& place) { return {place.buffer, place.geometry}; }
  static Touch touch(const Nest& nest, int32_t index, bool is_indirect) {
    const Access& access = nest.accesses[index];
    ir::Geometry window = nest.geometry(access);
    window.sizes.emplace_back(access.group);
    window.strides.emplace_back(1);
    return {access.buffer, window, is_indirect};
  }
  Touch whole(BufferId buffer) const {
    return {buffer, {ir::Shape{schedule_.buffers[buffer].length}, ir::Strides{1}}};
  }

  void add(const Nest& nest) {
    for (const Expr& expr : nest.exprs) {
      if (expr.kind != Expr::Kind::Load) continue;
      touches_.reads.push_back(touch(nest, expr.access, expr.is_indirect()));
    }
    for (const Store& store : nest.stores)
      touches_.writes.push_back(touch(nest, store.access, store.shift != kNone));
  }

  void add(const ProductPlan& plan) {
    for (const Product* product : products_of(plan)) {
      for (const Place& operand : product->operands()) touches_.reads.push_back(touch(operand));
      touches_.writes.push_back(whole(product->result));
      if (product->epilogue) add(*product->epilogue);
    }
    if (const auto* winograd = std::get_if<WinogradProduct>(&plan))
      touches_.reads.push_back(touch(winograd->filters));
  }

  void add(const Sort& sort) {
    touches_.reads.push_back(touch(sort.source));
    touches_.writes.push_back(whole(sort.result));
  }

  void add(const Bags& bags) {
    for (const Place& operand : bags.operands()) touches_.reads.push_back(touch(operand));
    touches_.writes.push_back(whole(bags.result));
  }

  void add(const Repeat& repeat) {
    for (const Repeat::Input& input : repeat.inputs) {
      Touch& steps = touches_.reads.emplace_back(touch(input.first_step));
      steps.window.sizes.push_back(repeat.steps);
      steps.window.strides.push_back(input.stride);
    }
    for (const Repeat::Output& output : repeat.outputs)
      touches_.writes.push_back(whole(output.buffer));
  }

  const Schedule& schedule_;
  Touches touches_;
};

class Verifier {
 public:
  Verifier(const Schedule& schedule, const ir::Binding& sizes)
      : schedule_(schedule), sizes_(sizes), memory_(schedule.buffers.size()) {}

  void run() {
    for (step_ = 0; step_ < std::ssize(schedule_.steps); ++step_) {
      const Step& step = schedule_.steps[step_];
      expect(step_ == 0 || step.launch >= schedule_.steps[step_ - 1].launch, "is out of order");
      const Touches touches = TouchLister(schedule_).list(step);
      for (const Touch& touch : touches.reads) read(touch);
      for (const Touch& touch : touches.writes) write(touch);
      if (const auto* repeat = std::get_if<Repeat>(&step.work))
        Verifier(*repeat->body, sizes_).run();
      if (const auto* plan = std::get_if<ProductPlan>(&step.work)) {
        for (const Product* product : products_of(*plan)) check_panels(*product);
      }
    }
    check_outputs();
    check_arena();
  }

 private:
  struct Element {
    BufferId contents = kNone;  ///< the buffer whose store was the last
    BufferId read_as = kNone;   ///< the latest buffer in this memory that it was read as
    int32_t writer = kNone;
    int32_t first_reader = kNone;  ///< in the latest launch that read it
  };

  struct Memory {
    std::vector<Element> elements;
    int64_t first_launch = kNone;
    int64_t last_launch = kNone;
  };

  template <typename... Args>
  void expect(bool holds, fmt::format_string<Args...> problem, Args&&... args) const {
    if (!holds)
      throw Fault(
          fmt::format("step {} {}", step_, fmt::format(problem, std::forward<Args>(args)...)));
  }

  int64_t launch_of(int32_t step) const { return schedule_.steps[step].launch; }
  bool runs_beside(int32_t other) const {
    return other != kNone && other != step_ && launch_of(other) == launch_of(step_);
  }
  int64_t length_of(BufferId buffer) const {
    return std::max<int64_t>(sizes_[schedule_.storage_of(buffer).length], 0);
  }

  Memory& memory_of(BufferId buffer) {
    const BufferId id = schedule_.buffers[buffer].storage;
    Memory& memory = memory_[id];
    if (memory.first_launch == kNone) {
      const Space space = schedule_.buffers[id].space;
      const bool is_given = space == Space::Input || space == Space::Weight;
      memory.elements.resize(length_of(id), {is_given ? id : kNone});
      memory.first_launch = launch_of(step_);
    }
    memory.last_launch = launch_of(step_);
    return memory;
  }

  /// An indirect touch is checked against the bounds with no shift, and may then meet any element.
  template <typename Visit>
  void for_each_element(const Touch& touch, Visit visit) {
    if (sizes_.numel(touch.window.sizes) == 0) return;
    std::vector<Element>& elements = memory_of(touch.buffer).elements;
    std::vector<int64_t> positions{sizes_[touch.window.offset]};
    for (int64_t axis = 0; axis < touch.window.rank(); ++axis) {
      const int64_t stride = sizes_[touch.window.strides[axis]];
      const size_t known = positions.size();
      for (int64_t i = 1; stride != 0 && i < sizes_[touch.window.sizes[axis]]; ++i) {
        for (size_t p = 0; p < known; ++p) positions.push_back(positions[p] + i * stride);
      }
    }
    for (const int64_t position : positions) {
      if (position < 0 || position >= std::ssize(elements))
        expect(false, "is out of bounds at b{}[{}]", touch.buffer, position);
      if (!touch.is_indirect) visit(elements[position], position);
    }
    for (int64_t position = 0; touch.is_indirect && position < std::ssize(elements); ++position)
      visit(elements[position], position);
  }

  void read(const Touch& touch) {
    const BufferId id = touch.buffer;
    for_each_element(touch, [&](Element& element, int64_t at) {
      expect(element.contents != kNone, "reads b{}[{}] before it is written", id, at);
      // Buffers in one memory are numbered in the order of their writes.
      expect(element.contents <= id, "reads b{}[{}] after it is overwritten", id, at);
      expect(!runs_beside(element.writer), "races with step {} to read b{}[{}]", element.writer, id,
             at);
      if (!runs_beside(element.first_reader)) element.first_reader = step_;
      element.read_as = std::max(element.read_as, id);
    });
  }

  void write(const Touch& touch) {
    const BufferId id = touch.buffer;
    const BufferId storage = schedule_.buffers[id].storage;
    expect(schedule_.buffers[storage].space != Space::Weight, "writes to the weight b{}", id);
    for_each_element(touch, [&](Element& element, int64_t at) {
      expect(!runs_beside(element.writer) && !runs_beside(element.first_reader),
             "races with another to write b{}[{}]", id, at);
      expect(element.contents <= id && (element.read_as < id || id == storage),
             "writes b{}[{}] too late", id, at);
      element.contents = id;
      element.writer = step_;
    });
  }

  /// The micro-kernel takes whole panels, and so reaches past the columns.
  void check_panels(const Product& product) const {
    using Form = ir::ProductLayout::Form;
    const ir::ProductLayout& layout = product.layout;
    const int64_t columns = sizes_[product.columns];
    const int64_t padded = round_up(columns, layout.width);
    const int64_t in_b = sizes_[product.b.geometry.sizes[layout.batch_rank + 1]];
    const Multiplication& how = product.multiplication;
    const bool stops_at_the_end = how.ragged_b_length || how.packs_b || padded == columns;
    expect(layout.reads_b_in_place
               ? stops_at_the_end &&
                     sizes_[product.b.geometry.sizes.end()[layout.is_b_transposed ? -2 : -1]] ==
                         columns
           : layout.form == Form::Dot ? in_b == columns
                                      : in_b * layout.sliver >= padded,
           "is out of bounds: b{} lacks columns", product.b.buffer);
    expect(!product.bias ||
               sizes_.numel(product.bias->geometry.sizes) == sizes_[product.groups] * padded,
           "is out of bounds: its bias lacks columns");
    expect(layout.form != Form::Depthwise || padded == columns ||
               schedule_.storage_of(product.a.buffer).space == Space::Arena,
           "is out of bounds: it reads past the channels of b{}", product.a.buffer);
  }

  void check_outputs() const {
    for (BufferId id = 0; id < std::ssize(memory_); ++id) {
      const Buffer& buffer = schedule_.buffers[id];
      if (buffer.storage != id || buffer.space != Space::Output) continue;
      const auto written = std::ranges::count_if(
          memory_[id].elements, [](const Element& element) { return element.contents != kNone; });
      if (written != length_of(id))
        throw Fault(fmt::format("the output b{} is not all written", id));
    }
  }

  void check_arena() const {
    std::vector<int64_t> offsets(memory_.size());
    const int64_t arena_bytes = place_temporaries(schedule_, sizes_, offsets);
    const auto end_of = [&](BufferId id) {
      return offsets[id] + ir::size_of(schedule_.buffers[id].dtype, length_of(id));
    };
    std::vector<BufferId> used;
    for (BufferId id = 0; id < std::ssize(memory_); ++id) {
      if (schedule_.buffers[id].space != Space::Arena || memory_[id].elements.empty()) continue;
      if (end_of(id) > arena_bytes) throw Fault(fmt::format("b{} lies outside the arena", id));
      for (const BufferId other : used) {
        if (memory_[id].first_launch <= memory_[other].last_launch &&
            memory_[other].first_launch <= memory_[id].last_launch && offsets[id] < end_of(other) &&
            offsets[other] < end_of(id)) {
          throw Fault(fmt::format("b{} and b{} overlap while both are live", other, id));
        }
      }
      used.push_back(id);
    }
  }

  const Schedule& schedule_;
  const ir::Binding& sizes_;
  std::vector<Memory> memory_;  ///< at the number of each storage's first buffer
  int32_t step_ = 0;
};

}  // namespace

std::optional<std::string> find_fault(const Schedule& schedule, const ir::Binding& sizes) {
  try {
    Verifier(schedule, sizes).run();
    return std::nullopt;
  } catch (const Fault& fault) {
    return fault.what();
  }
}

}  // namespace braid::schedule
