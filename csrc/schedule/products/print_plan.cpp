#include "schedule/products/print_plan.h"

#include <fmt/format.h>

#include "schedule/print.h"
#include "schedule/products/blocking.h"

namespace braid::schedule {
namespace {

bool has_kernels(const Product& product) { return product.caches.l1 != 0; }

std::string describe(const DepthCut& cut) { return fmt::format("{}x{}", cut.taps, cut.run); }

std::string describe(const Multiplication& multiplication) {
  const MicroKernel& kernel = multiplication.general;
  std::string text = fmt::format("strip={}x{} taps={} run={} prefetch_strips={} lookahead={}",
                                 kernel.rows, kernel.width, multiplication.taps.numel(),
                                 multiplication.run, kernel.least_strips, kernel.lookahead);
  if (const auto& few = multiplication.few_rows)
    text += fmt::format(" few_rows={}x{}", few->rows, few->panels * few->width);
  return text;
}

std::string describe(const RegisterEpilogue& epilogue) {
  const std::string residual =
      epilogue.residual ? fmt::format(" + b{}", epilogue.residual->buffer) : "";
  return fmt::format("in registers b{} = clamp(sum{}, {}, {})\n", epilogue.destination.buffer,
                     residual, epilogue.least, epilogue.greatest);
}

std::string describe(const Product& p) {
  const std::string bias = p.bias ? fmt::format(", bias=b{}", p.bias->buffer) : "";
  std::string text = fmt::format(
      "  b{} = {}(a=b{}, b=b{}{}) by={} batches={} groups={} m={} n={} k={} winograd={}\n",
      p.result, ir::name_of(p.layout.form), p.a.buffer, p.b.buffer, bias,
      p.layout.multiply_add->name, p.batches, p.groups, p.rows, p.columns, p.depth,
      p.layout.winograd_tile);
  if (const auto& factors = p.factors) {
    text += fmt::format("  scaled by b{} and b{} in stretches of {}\n", factors->a_scales.buffer,
                        factors->a_terms.buffer, p.layout.stretch);
  }
  if (has_kernels(p))
    text += fmt::format("  {} tile_stride={}\n", describe(p.multiplication), p.tile_stride);
  if (p.epilogue)
    text += "  then " + (p.in_registers ? describe(*p.in_registers) : print(*p.epilogue));
  return text;
}

std::string describe(const PlainProduct& plan) { return "product\n" + describe(plan.product); }

std::string describe(const WinogradProduct& plan) {
  const std::string kernels = has_kernels(plan.direct) ? " " + describe(plan.at_points) : "";
  return fmt::format("winograd filters=b{}{}\n{}", plan.filters.buffer, kernels,
                     describe(plan.direct));
}

std::string describe(const ProductChain& plan) {
  const std::string mask =
      plan.causal_period ? fmt::format(" causal_period={}", *plan.causal_period) : "";
  return fmt::format("chain{}\n{}{}", mask, describe(plan.scores), describe(plan.mix));
}

std::string describe(const PlainBlocks& b) {
  return fmt::format("{}x{}, {} outermost, depth {}", b.rows, b.columns,
                     b.rows_outermost ? "rows" : "columns", describe(b.depth));
}

std::string describe(const WinogradBlocks& b) {
  return fmt::format("{}x{} tiles by {} columns, depth {}", b.tile_rows, b.tiles_across, b.columns,
                     describe(b.depth));
}

std::string describe(const ChainBlocks& b) {
  return fmt::format("{} rows, depths {} and {}", b.rows, describe(b.scores_depth),
                     describe(b.mix_depth));
}

}  // namespace

std::string print(const ProductPlan& plan, int64_t threads) {
  return std::visit(
      [&](const auto& algorithm) {
        if (!has_kernels(*products_of(plan).front())) return describe(algorithm);
        const auto blocks = blocks_of(algorithm, SizeValues::typical(), threads);
        return fmt::format("{}  typically {} tasks of {}\n", describe(algorithm), blocks.tasks,
                           describe(blocks));
      },
      plan);
}

}  // namespace braid::schedule
