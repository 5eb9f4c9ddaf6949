#include "schedule/products/plan_products.h"

#include <algorithm>

#include "schedule/products/blocking.h"
#include "schedule/products/register_epilogue.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace braid::schedule {
namespace {

using Form = ir::ProductLayout::Form;
using Variant = MicroKernel::Variant;

// With one or two rows, a single panel has too few accumulators to hide the latency of an FMA.
constexpr int64_t kMostFewRows = 2;
// Winograd's products for so many columns, at every point, stay in cache until they are transformed
// back. They are two cache lines of each pixel.
constexpr int64_t kWinogradColumns = 32;
constexpr int64_t kShortDepth = 256;
// So many columns of one pass take 256 KB, which leaves L2 room for a and the result.
constexpr int64_t kPackedColumns = 256;

/// Rows a large power of two apart would share cache sets, so they get a further line of floats.
ir::Size staggered(const ir::Size& columns) {
  constexpr int64_t kLine = 16;
  constexpr int64_t kBadStride = 8 * kLine;
  if (!columns.is_constant()) return round_up(columns, 2 * kLine) + kLine;
  return same(columns % kBadStride, 0) ? columns + kLine : columns;
}

/// Among how many strips the prefetches of the next panel are divided. Each prefetch takes the
/// place of a load, but each count is another kernel to compile, so there are only a few counts.
int64_t least_strips(int64_t strips, bool looks_ahead) {
  constexpr int64_t kWithLookahead = 4;  // which brings the lines that this skips
  if (looks_ahead) return kWithLookahead;
  for (const int64_t count : {8, 2}) {
    if (strips >= count) return count;
  }
  return 1;
}

/// The rows that the FewRows variant should serve, if a good share of the plan's calls have them.
std::optional<int64_t> few_rows_of(const ir::Size& rows) {
  const int64_t least = std::max<int64_t>(rows.range().least, 1);
  return least <= kMostFewRows && rows.typical() <= 2 * least ? std::optional(least) : std::nullopt;
}

bool should_pack_in_tasks(const Product& product) {
  const Multiplication& multiplication = product.multiplication;
  const bool stays_in_l1 = (multiplication.b_stride * product.depth).typical() <= product.caches.l1;
  return product.layout.reads_b_in_place && product.rows.typical() > kRowsToRepayPacking &&
         multiplication.taps.rank() == 0 &&
         multiplication.b_stride.typical() > product.layout.width && !stays_in_l1 &&
         !few_rows_of(product.rows);
}

void pack_in_tasks(Multiplication& multiplication) {
  multiplication.packs_b = multiplication.general.packed = true;
  multiplication.ragged_b_length.reset();
}

class Planner {
 public:
  Planner(const Schedule& schedule, const Config& config)
      : schedule_(schedule), target_(config.target), threads_(config.threads) {}

  void operator()(PlainProduct& plan) const {
    Product& product = plan.product;
    prepare(product);
    // Copying a row out of its tile costs more than a short sum does.
    product.multiplication.general.has_ragged_c =
        !product.epilogue && product.layout.form != Form::Depthwise &&
        product.depth.typical() <= kShortDepth &&
        !surely(product.columns % product.layout.width == 0);
    plan.most_columns = widest_block(product);
    if (should_pack_in_tasks(product)) pack_in_tasks(product.multiplication);
    if (product.multiplication.packs_b) {
      plan.most_columns =
          std::min(plan.most_columns, round_up(kPackedColumns, product.layout.width));
    }
    lay_out_tiles(product, staggered(plan.most_columns));
    choose_kernels(product, blocks_of(plan, SizeValues::typical(), threads_).rows);
  }

  void operator()(WinogradProduct& plan) const {
    Product& direct = plan.direct;
    const int64_t width = direct.layout.width;
    prepare(direct);
    lay_out_tiles(direct, width * std::max<int64_t>(kWinogradColumns / width, 1));
    plan.at_points = walk(direct.layout, ir::Geometry::contiguous({plan.channels}), width,
                          plan.channels * width);

    const WinogradBlocks blocks = blocks_of(plan, SizeValues::typical(), threads_);
    const int64_t tiles = blocks.tile_rows * blocks.tiles_across;
    tune_prefetches(direct.multiplication, direct.rows.typical(), plan.image.sizes[2].typical());
    tune_prefetches(plan.at_points, tiles, tiles);
    add_few_rows(plan.at_points, tiles, direct.columns);
  }

  void operator()(ProductChain& plan) const {
    for (Product* product : {&plan.scores, &plan.mix}) {
      prepare(*product);
      lay_out_tiles(*product, staggered(round_up(product->columns, product->layout.width)));
    }
    plan.mix.a_rows = {{plan.mix.rows}, {plan.scores.tile_stride}};
    const int64_t rows = blocks_of(plan, SizeValues::typical(), threads_).rows;
    choose_kernels(plan.scores, rows);
    choose_kernels(plan.mix, rows);
  }

 private:
  Multiplication walk(const ir::ProductLayout& layout, const ir::Geometry& depth,
                      const ir::Size& b_stride, const ir::Size& panel_stride) const {
    Multiplication result{
        .general = {.form = layout.form,
                    .multiply_add = layout.multiply_add,
                    .lanes = target_.lanes(layout.multiply_add->sum),
                    .width = layout.width,
                    .rows = strip_rows(target_, layout),
                    .panels = 1,
                    .members = layout.members,
                    .packed = layout.form != Form::Dot && same(b_stride, layout.sliver),
                    .sliver = layout.sliver,
                    .stretch = layout.stretch},
        .taps = depth.coalesced(),
        .run = 1,
        .b_stride = b_stride,
        .panel_stride = panel_stride};
    ir::Geometry& taps = result.taps;
    if (layout.stretch != 0) {
      result.run = layout.stretch;
      taps = {ir::Shape{depth.numel() / layout.stretch}, ir::Strides{layout.stretch}};
    } else if (layout.form != Form::Depthwise && taps.rank() > 0 && same(taps.strides.back(), 1)) {
      result.run = taps.sizes.back();
      taps = taps.selected(taps.rank() - 1, 0);
    }
    return result;
  }

  /// Sets what blocking needs to know.
  void prepare(Product& product) const {
    const ir::ProductLayout& layout = product.layout;
    const int64_t bytes = ir::size_of(layout.multiply_add->sum);
    product.caches = {target_.l1_bytes / bytes, target_.l2_bytes / bytes};

    const ir::Strides& strides = product.b.geometry.strides;
    const int64_t after_groups = layout.batch_rank + 1;
    if (layout.form == Form::Dot) {
      const ir::Size& column_stride = strides[after_groups];
      product.multiplication =
          walk(layout, product.depth_axes(), column_stride, layout.width * column_stride);
    } else if (layout.is_b_transposed) {
      product.multiplication =
          walk(layout, product.depth_axes(), 1, layout.width * strides[after_groups + 1]);
      product.multiplication.transposes_b = true;
      pack_in_tasks(product.multiplication);
    } else {
      const ir::Size row_stride = same(product.depth, 1) ? layout.width : strides[after_groups + 1];
      const ir::Size panel_stride = layout.reads_b_in_place
                                        ? layout.width
                                        : strides[after_groups] * (layout.width / layout.sliver);
      product.multiplication = walk(layout, product.depth_axes(), row_stride, panel_stride);
      const ir::Geometry& b = product.b.geometry;
      if (layout.reads_b_in_place && !surely(product.columns % layout.width == 0))
        product.multiplication.ragged_b_length = b.last() - b.offset + 1;
    }
    if (const auto& factors = product.factors) {
      MicroKernel& kernel = product.multiplication.general;
      kernel.b_terms = schedule_.buffers[factors->b_terms.buffer].dtype;
      if (factors->b_scales) kernel.b_scales = schedule_.buffers[factors->b_scales->buffer].dtype;
    }
  }

  /// Gives the epilogue's tiles their row stride, in place of the whole result's.
  void lay_out_tiles(Product& product, const ir::Size& stride) const {
    product.tile_stride = stride;
    if (!product.epilogue) return;
    Nest& nest = *product.epilogue;
    for (Access& access : nest.accesses) {
      if (access.buffer == kNone || schedule_.buffers[access.buffer].space != Buffer::Space::Tile)
        continue;
      for (int64_t l = 0; l < nest.rank(); ++l) {
        if (nest.loops[l].kind != Loop::Kind::Row) continue;
        const auto rows = exact_quotient(access.strides[l], product.groups * product.columns);
        invariant(rows.has_value(), "a row loop steps by whole rows");
        access.strides[l] = *rows * stride;
      }
    }
    nest.coalesce_loops();
  }

  void choose_kernels(Product& product, int64_t block_rows) const {
    Multiplication& multiplication = product.multiplication;
    const int64_t rows = product.rows.typical();
    tune_prefetches(multiplication, rows, std::min(block_rows, rows));
    if (!few_rows_of(product.rows)) product.in_registers = as_register_epilogue(product);
    if (!product.in_registers) return add_few_rows(multiplication, product.rows, product.columns);

    multiplication.finishing = multiplication.general;
    multiplication.finishing->variant =
        product.in_registers->residual ? Variant::FinishingWithResidual : Variant::Finishing;
    multiplication.uses_general = may_need_several_passes(product);
  }

  void tune_prefetches(Multiplication& multiplication, int64_t rows, int64_t block_rows) const {
    MicroKernel& kernel = multiplication.general;
    kernel.lookahead = streams_b(kernel, rows) ? target_.l1_lookahead : 0;
    kernel.least_strips = least_strips(block_rows / kernel.rows, kernel.lookahead != 0);
  }

  static void add_few_rows(Multiplication& multiplication, const ir::Size& all_rows,
                           const ir::Size& columns) {
    MicroKernel kernel = multiplication.general;
    const std::optional<int64_t> rows = few_rows_of(all_rows);
    if (kernel.form != Form::Outer || !rows || multiplication.packs_b ||
        columns.typical() < kMostPanels * kernel.width)
      return;
    // With integers, one panel keeps up with memory. Stretches need the registers for themselves.
    if (!ir::is_float(kernel.multiply_add->sum) || kernel.stretch != 0) return;
    // The registers of the rows that it lacks go to more panels.
    kernel.panels = kernel.rows >= kMostPanels * *rows ? kMostPanels : kMostPanels / 2;
    if (kernel.panels * *rows > kernel.rows) return;
    kernel.rows = *rows;
    kernel.variant = Variant::FewRows;
    multiplication.few_rows = kernel;
  }

  const Schedule& schedule_;
  const Target& target_;
  int64_t threads_;
};

}  // namespace

void plan_products(Schedule& schedule, const Config& config) {
  const Planner planner(schedule, config);
  for (Step& step : schedule.steps) {
    if (auto* plan = std::get_if<ProductPlan>(&step.work)) std::visit(planner, *plan);
  }
}

}  // namespace braid::schedule
