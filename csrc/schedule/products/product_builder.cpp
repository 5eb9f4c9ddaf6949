#include "schedule/products/product_builder.h"

#include "ir/build.h"
#include "schedule/products/operands.h"
#include "support/arithmetic.h"

namespace braid::schedule {

using ir::Value;

Value panels_of(Value b, int64_t width) {
  const int64_t last = b->rank() - 1;
  const int64_t whole = round_down(b->shape[last], width);
  const auto cut = [&](Value part) {
    return ir::transpose(
        ir::reshape(part, joined(first_axes(b, last), {part->shape[last] / width, width})),
        last - 1, last);
  };
  const int64_t rest = b->shape[last] - whole;
  const Value ragged =
      ir::pad(ir::slice(b, last, whole, rest), last, 0, (width - rest) % width, 0.0);
  return ir::concat({cut(ir::slice(b, last, 0, whole)), cut(ragged)}, last - 1);
}

Value packed_in_pairs(Value panels) {
  const int64_t k = panels->rank() - 2;
  const ir::Shape pairs =
      joined(first_axes(panels, k), {panels->shape[k] / 2, 2, panels->shape[k + 1]});
  return ir::reshape(ir::copy(ir::transpose(ir::reshape(panels, pairs), k + 1, k + 2)),
                     panels->shape);
}

ProductBuilder::ProductBuilder(Rewriter& rewriter, Value old, const Config& config)
    : rewriter_(rewriter), old_(old), config_(config) {
  rewriter.stand_for({});
}

int64_t ProductBuilder::panel_width(int64_t columns) const {
  const int64_t best = config_.target.vector_registers / 8;
  int64_t width = 0;
  double least = 0;
  for (int64_t vectors = 1; vectors <= std::max<int64_t>(best, 3); ++vectors) {
    const double overhead = vectors == 1 ? 1.4 : vectors == best ? 1.0 : 1.05;
    const double cost = overhead * static_cast<double>(round_up(columns, vectors * lanes()));
    if (width == 0 || cost <= least) std::tie(width, least) = std::pair(vectors * lanes(), cost);
  }
  return width;
}

Value ProductBuilder::for_bfloat16_dot(Value a, Value b, int64_t run) const {
  const bool applies =
      config_.target.bfloat16_dot && b->dtype == ir::DType::BFloat16 && run % 2 == 0;
  return applies ? before_widening(a) : Value();
}

Value ProductBuilder::product(const ir::Product& layout, ir::Shape shape, Value a, Value b,
                              Value bias, Value transformed) const {
  const int64_t groups = a->shape[layout.batch_rank + layout.row_rank];
  const int64_t columns = shape.back() / groups;
  std::vector<Value> operands{a, b};
  if (transformed && !bias) bias = ir::full(rewriter_.graph(), -0.0, old_->dtype, {shape.back()});
  if (bias) {
    const int64_t padding = round_up(columns, layout.width) - columns;
    operands.push_back(ir::copy(ir::pad(ir::reshape(bias, {groups, columns}), 1, 0, padding, 0.0)));
  }
  if (transformed) operands.push_back(transformed);
  return as_the_op([&] { return rewriter_.graph().add(layout, old_->dtype, shape, operands); });
}

}  // namespace braid::schedule
