#include "engine/work/nest_call.h"

#include <algorithm>
#include <array>
#include <bit>

#include "schedule/loops/tasks.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace braid::engine {
namespace {

using schedule::Loop;
using schedule::Nest;

constexpr size_t kMaxLoops = 64;
constexpr size_t kMaxBoxWords = 512;

class NestWork final : public CopyableWork<NestWork> {
 public:
  NestWork(const Nest& nest, const Context& context) : call_(nest, context) {}

  void bind(CallLayout& call) override {
    const Nest& nest = call_.nest();
    call_.bind(call);
    size_ = schedule::task_size(nest, call.sizes(), call.threads());
    across_ = ceil_div(call_.columns(), size_.columns);
    tasks = ceil_div(call_.rows(), size_.rows) * across_;
    cycles = schedule::estimate_cycles(nest, call.sizes());
    scratch_bytes = codegen::nest_scratch_bytes(nest, call.sizes());
  }

  uint32_t run(int64_t task, const Frame& frame) const override {
    if (tasks == 1) return call_.run_whole(frame);
    return call_.run(frame, Range::block(task / across_, size_.rows, call_.rows()),
                     Range::block(task % across_, size_.columns, call_.columns()));
  }

 private:
  NestCall call_;
  schedule::TaskSize size_;
  int64_t across_ = 0;
};

}  // namespace

NestCall::NestCall(const Nest& nest, const Context& context)
    : nest_(&nest),
      parameters_(codegen::nest_parameter_count(nest)),
      extents_(nest.loops.size()),
      rows_(loops_of(nest, Loop::Kind::Row)),
      columns_(loops_of(nest, Loop::Kind::Column)) {
  if (nest.accesses.size() + nest.loops.size() > kMaxBoxWords)
    unsupported("one op reads more than {} arrays", kMaxBoxWords - kMaxLoops);
  context.linker.request(codegen::nest_kernel(nest), function_);

  using enum Operand::Kind;
  for (const schedule::Access& access : nest.accesses) {
    if (access.buffer == schedule::kNone) {
      operands_.push_back({Position, 1});
      continue;
    }
    const schedule::Buffer& buffer = context.schedule.buffers[access.buffer];
    const Operand::Kind tile = nest.loads(access.buffer) ? LoadedTile : StoredTile;
    operands_.push_back(
        {buffer.space == schedule::Buffer::Space::Tile ? tile : Memory, ir::size_of(buffer.dtype)});
  }
}

NestCall::Axis NestCall::loops_of(const Nest& nest, Loop::Kind kind) {
  Axis axis;
  for (int64_t l = 0; l < nest.rank(); ++l) {
    if (nest.loops[l].kind == kind) axis.loops.push_back(l);
  }
  axis.spans.resize(axis.loops.size());
  return axis;
}

void NestCall::bind(const CallLayout& call) {
  codegen::nest_parameters(*nest_, call.sizes(), parameters_);
  for (size_t l = 0; l < extents_.size(); ++l) {
    extents_[l] = std::max<int64_t>(call[nest_->loops[l].extent], 0);
  }
  flatten(rows_);
  flatten(columns_);
  for (size_t a = 0; a < operands_.size(); ++a) {
    const schedule::Access& access = nest_->accesses[a];
    Operand& operand = operands_[a];
    if (operand.kind == Operand::Kind::Memory) {
      operand.address = call.address(access.buffer, access.offset);
    } else {
      operand.position = call[access.offset];
    }
  }
}

void NestCall::flatten(Axis& axis) const {
  axis.count = 1;
  for (size_t i = axis.loops.size(); i-- > 0;) {
    axis.spans[i] = axis.count;
    axis.count *= extents_[axis.loops[i]];
  }
}

int64_t NestCall::take_box(const Axis& axis, Range range, int64_t* corner, int64_t* extents) const {
  int64_t rest = range.begin;
  int64_t size = 0;
  for (size_t i = 0; i < axis.loops.size(); ++i) {
    const int64_t loop = axis.loops[i];
    const int64_t span = axis.spans[i];
    corner[loop] = span == 1 ? rest : rest / span;
    rest -= corner[loop] * span;
    if (size != 0) {
      extents[loop] = extents_[loop];
    } else if (rest == 0 && range.size() >= span) {
      extents[loop] =
          std::min(span == 1 ? range.size() : range.size() / span, extents_[loop] - corner[loop]);
      size = extents[loop] * span;
    } else {
      extents[loop] = 1;
    }
  }
  return axis.loops.empty() ? range.size() : size;
}

int64_t NestCall::origin(const Operand& operand, const Frame& frame, const Tiles& tiles,
                         int64_t tile_corner) {
  const int64_t in_tile = (operand.position - tile_corner) * operand.element_bytes;
  switch (operand.kind) {
    case Operand::Kind::Memory: return std::bit_cast<int64_t>(operand.address.in(frame));
    case Operand::Kind::Position: return operand.position;
    case Operand::Kind::LoadedTile: return std::bit_cast<int64_t>(tiles.loaded) + in_tile;
    default: return std::bit_cast<int64_t>(tiles.stored) + in_tile;
  }
}

uint32_t NestCall::run_whole(const Frame& frame) const {
  std::array<int64_t, kMaxBoxWords> box;
  int64_t* word = box.data();
  for (const Operand& operand : operands_) *word++ = origin(operand, frame, {}, 0);
  for (const int64_t extent : extents_) *word++ = extent;
  return function_(box.data(), parameters_.data(), frame.scratch);
}

uint32_t NestCall::run(const Frame& frame, Range rows, Range columns, const Tiles& tiles) const {
  std::array<int64_t, kMaxBoxWords> box;
  std::array<int64_t, kMaxLoops> corner;
  const size_t rank = extents_.size();
  int64_t* extents = box.data() + operands_.size();
  std::ranges::copy(extents_, extents);
  if (tiles.row_length != 0) extents[rank - 1] = tiles.row_length;
  std::fill_n(corner.begin(), rank, 0);
  const int64_t tile_corner = rows.begin * tiles.row_stride + columns.begin;
  if (tiles.columns_at_once > 1)
    columns = {columns.begin / tiles.columns_at_once, columns.end / tiles.columns_at_once};

  uint32_t faults = 0;
  while (rows.size() > 0) {
    rows.begin += take_box(rows_, rows, corner.data(), extents);
    for (Range left = columns; left.size() > 0;) {
      left.begin += take_box(columns_, left, corner.data(), extents);
      for (size_t a = 0; a < operands_.size(); ++a) {
        int64_t position = 0;
        for (size_t l = 0; l < rank; ++l) position += corner[l] * parameters_[a * rank + l];
        box[a] =
            origin(operands_[a], frame, tiles, tile_corner) + position * operands_[a].element_bytes;
      }
      faults |= function_(box.data(), parameters_.data(), frame.scratch);
    }
  }
  return faults;
}

std::unique_ptr<Work> make_work(const Nest& nest, const Context& context) {
  return std::make_unique<NestWork>(nest, context);
}

}  // namespace braid::engine
