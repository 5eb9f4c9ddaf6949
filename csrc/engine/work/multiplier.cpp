#include "engine/work/multiplier.h"

#include <algorithm>
#include <array>

#include "schedule/products/register_tile.h"
#include "support/arithmetic.h"

namespace braid::engine {
namespace {

using Form = ir::ProductLayout::Form;
using Variant = codegen::TileKernel::Variant;

// The addend of a product with no bias: enough for the widest group of panels.
alignas(schedule::kCacheLine) constexpr std::array<std::byte, 2048> kZeros{};

/// Among how many strips the prefetches of the next panel are divided. Each takes the place of a
/// load, but each count is another kernel to compile.
int64_t least_strips(int64_t strips, bool looks_ahead) {
  if (looks_ahead) return 4;  // the look-ahead brings the lines that this skips
  if (strips >= 8) return 8;
  return strips >= 2 ? 2 : 1;
}

}  // namespace

int64_t position_of(const ir::Geometry& window, int64_t element) {
  int64_t position = 0;
  for (int64_t axis = window.rank() - 1; axis > 0; --axis) {
    position += element % window.sizes[axis] * window.strides[axis];
    element /= window.sizes[axis];
  }
  return window.rank() > 0 ? position + element * window.strides[0] : 0;
}

void list_positions(const ir::Geometry& window, Range elements, int64_t* positions) {
  const int64_t length = window.rank() > 0 ? window.sizes.back() : 1;
  const int64_t stride = window.rank() > 0 ? window.strides.back() : 0;
  while (elements.size() > 0) {
    const int64_t count = std::min(length - elements.begin % length, elements.size());
    const int64_t first = position_of(window, elements.begin);
    for (int64_t i = 0; i < count; ++i) *positions++ = first + i * stride;
    elements.begin += count;
  }
}

Multiplier::Multiplier(const Multiplication& shape, const Context& context)
    : shape_(shape), strip_rows_(schedule::tile_rows(context.target, shape.layout)) {
  cut_depth();
  request_kernels(context);
}

void Multiplier::request_kernels(const Context& context) {
  const ir::ProductLayout& layout = shape_.layout;
  const bool packed = layout.form != Form::Dot && shape_.b_stride == layout.width;
  const bool streams_b = layout.form == Form::Outer && packed && shape_.rows < 2 * strip_rows_;
  const int64_t lookahead = streams_b ? context.target.l1_lookahead : 0;
  const codegen::TileKernel general{
      .form = layout.form,
      .multiply_add = layout.multiply_add,
      .lanes = context.target.lanes(shape_.dtype),
      .width = layout.width,
      .rows = strip_rows_,
      .panels = 1,
      .members = layout.members,
      .least_strips = least_strips(shape_.block_rows / strip_rows_, lookahead != 0),
      .lookahead = lookahead,
      .packed = packed};
  if (!shape_.finishes || stretches_.size() > 1)
    context.linker.request(codegen::tile_kernel(general), general_);
  if (shape_.finishes) {
    codegen::TileKernel finishing = general;
    finishing.variant = shape_.adds_residual ? Variant::FinishingWithResidual : Variant::Finishing;
    context.linker.request(codegen::tile_kernel(finishing), finishing_);
    return;
  }

  // With one or two rows, a single panel has too few accumulators to hide the latency of an FMA.
  const bool is_flat =
      shape_.rows <= 2 && strip_rows_ >= 2 * shape_.rows && shape_.columns >= 4 * layout.width;
  if (layout.form != Form::Outer || !is_flat) return;
  codegen::TileKernel wide = general;
  wide.rows = shape_.rows;
  wide.panels = wide_panels_ = strip_rows_ >= 4 * shape_.rows ? 4 : 2;
  wide.variant = Variant::FewRows;
  context.linker.request(codegen::tile_kernel(wide), wide_);
}

void Multiplier::cut_depth() {
  ir::Geometry taps = shape_.depth.coalesced();
  int64_t run = 1;
  if (shape_.layout.form != Form::Depthwise && taps.rank() > 0 && taps.strides.back() == 1) {
    run = taps.sizes.back();
    taps = taps.selected(taps.rank() - 1, 0);
  }
  tap_offsets_.resize(taps.numel());
  list_positions(taps, {0, taps.numel()}, tap_offsets_.data());

  const int64_t taps_at_once = std::max<int64_t>(shape_.depth_block / run, 1);
  const int64_t part = round_up(ceil_div(run, ceil_div(run, shape_.depth_block)),
                                schedule::depth_unit(shape_.layout));
  const int64_t b_step =
      (shape_.layout.form == Form::Dot ? 1 : shape_.b_stride) * ir::size_of(shape_.b_dtype);
  for (int64_t tap = 0; tap < taps.numel(); tap += taps_at_once) {
    for (int64_t start = 0; start < run; start += part) {
      stretches_.push_back({tap, std::min(taps_at_once, taps.numel() - tap), start,
                            std::min(part, run - start), (tap * run + start) * b_step});
    }
  }
}

void Multiplier::run_panels(const Block& block, codegen::TileFunction kernel, int64_t first_panel,
                            int64_t groups) const {
  const int64_t width = shape_.layout.width;
  const int64_t bytes = ir::size_of(shape_.dtype);
  const int64_t b_bytes = ir::size_of(shape_.b_dtype);
  const int64_t strips = std::max<int64_t>(block.rows / strip_rows_, 1);
  const std::byte* b = block.b + first_panel * shape_.panel_stride * b_bytes;
  const std::byte* next_b =
      block.next_b != nullptr ? block.next_b : b + groups * shape_.panel_stride * b_bytes;

  codegen::TileArguments arguments{
      .row_offsets = block.row_offsets,
      .rows = block.rows,
      .b_stride = shape_.b_stride,
      .panel_stride = shape_.panel_stride,
      .panel_groups = groups,
      .last_column = block.columns - 1,
      .prefetch_step = shape_.b_stride == width ? ceil_div(width * b_bytes, strips) : 0,
      .c = block.c + first_panel * width * bytes,
      .c_stride = block.c_stride,
      .addend = block.bias != nullptr ? block.bias + first_panel * width * bytes : kZeros.data(),
      .addend_row_stride = 0,
      .addend_column_stride = block.bias != nullptr ? 1 : 0,
      .finish = block.finish};
  for (auto stretch = stretches_.begin();; ++stretch) {
    const bool is_cut = block.depth != 0 && stretch->start + stretch->run >= block.depth;
    const bool is_last = is_cut || stretch + 1 == stretches_.end();
    arguments.a = block.a + stretch->start * ir::size_of(shape_.a_dtype);
    arguments.tap_offsets = &tap_offsets_[stretch->first_tap];
    arguments.taps = stretch->taps;
    arguments.run = is_cut ? block.depth - stretch->start : stretch->run;
    arguments.b = b + stretch->b_bytes;
    arguments.next_b = is_last ? next_b : b + (stretch + 1)->b_bytes;
    if (is_last && shape_.finishes) {
      arguments.c = block.destination;
      kernel = finishing_;
    }
    kernel(&arguments);
    if (is_last) return;
    arguments.addend = arguments.c;
    arguments.addend_row_stride = block.c_stride;
    arguments.addend_column_stride = 1;
  }
}

void Multiplier::operator()(const Block& block) const {
  const int64_t panels = ceil_div(block.columns, shape_.layout.width);
  const int64_t done =
      wide_panels_ != 0 && block.rows == shape_.rows ? round_down(panels, wide_panels_) : 0;
  // A group finishes its whole depth before the next starts, so that b is read in the order stored.
  for (int64_t panel = 0; panel < done; panel += wide_panels_) run_panels(block, wide_, panel, 1);
  if (done < panels) run_panels(block, general_, done, panels - done);
}

}  // namespace braid::engine
