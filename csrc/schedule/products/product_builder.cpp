#include "schedule/products/product_builder.h"

#include "ir/build.h"
#include "schedule/products/multiply_adds.h"
#include "schedule/products/operands.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace braid::schedule {
namespace {

// A strip is fastest with one vector of columns for each 8 registers: 6 rows by 2 vectors of 16, or
// by 4 of 32. These are the times of other widths against that. With one vector, each multiply-add
// needs a load of its own; any other width only has a few more loads or fewer accumulators.
constexpr int64_t kRegistersPerVector = 8;
constexpr double kTimeOfOneVector = 1.4;
constexpr double kTimeOfOtherWidths = 1.05;
// Three vectors by four rows still fit 16 registers.
constexpr int64_t kWidestOnAnyTarget = 3;

}  // namespace

using ir::Size;
using ir::Value;

int64_t fastest_width(const Target& target, ir::DType dtype) {
  return target.vector_registers / kRegistersPerVector * target.lanes(dtype);
}

Value panels_of(Value b, int64_t width) {
  const int64_t last = b->rank() - 1;
  const Size& columns = b->shape[last];
  const auto cut = [&](Value part, const Size& panels) {
    return ir::transpose(ir::reshape(part, joined(first_axes(b, last), {panels, width})), last - 1,
                         last);
  };
  if (surely(columns % width == 0))
    return cut(ir::slice(b, last, 0, round_down(columns, width)), columns / width);

  // The last panel is set apart even in the calls that fill it, so that all have the same pieces.
  const Size before_last = (columns - 1) / width;
  const Size rest = columns - before_last * width;
  const Value ragged =
      ir::pad(ir::slice(b, last, before_last * width, rest), last, 0, width - rest, 0.0);
  return ir::concat({cut(ir::slice(b, last, 0, before_last * width), before_last), cut(ragged, 1)},
                    last - 1);
}

Value packed(Value panels, const ir::MultiplyAdd& way) {
  if (way.depth == 1) return ir::copy(panels);
  const int64_t k = panels->rank() - 2;
  panels = ir::slice(panels, k, 0, round_down(panels->shape[k], way.depth));
  const ir::Shape by_lane = joined(first_axes(panels, k),
                                   {panels->shape[k] / way.depth, way.depth, panels->shape[k + 1]});
  return ir::reshape(ir::copy(ir::transpose(ir::reshape(panels, by_lane), k + 1, k + 2)),
                     panels->shape);
}

ProductBuilder::ProductBuilder(Rewriter& rewriter, Value old, const Config& config)
    : rewriter_(rewriter), old_(old), config_(config) {
  rewriter.stand_for({});
}

int64_t ProductBuilder::panel_width(const Size& columns) const {
  int64_t best = 0;
  double least = 0;
  for (int64_t width = lanes(); width <= std::max(fastest_width(), kWidestOnAnyTarget * lanes());
       width += lanes()) {
    const double time = width == lanes()           ? kTimeOfOneVector
                        : width == fastest_width() ? 1.0
                                                   : kTimeOfOtherWidths;
    const Size padded = surely(columns % width == 0) ? columns : round_up(columns, width);
    const double cost = time * padded.mean();
    if (best == 0 || cost <= least) std::tie(best, least) = std::pair(width, cost);
  }
  return best;
}

Factors ProductBuilder::choose_factors(Value a, std::initializer_list<Value> forms_of_b,
                                       const Size& run) const {
  const auto with_dtype = [](std::initializer_list<Value> forms, ir::DType dtype) {
    const auto* form = std::ranges::find_if(forms, [&](Value v) { return v && v->dtype == dtype; });
    return form != forms.end() ? *form : Value();
  };
  const Target& target = config_.target;
  const bool is_exact = ir::is_byte(a->dtype);
  const ir::DType sum = is_exact ? ir::DType::Int32 : old_->dtype;
  const Value other_a = is_exact ? ir::cast(a, ir::DType::Int16) : before_widening(a);
  Factors best{};
  for (const ir::MultiplyAdd& way : multiply_adds()) {
    if (way.sum != sum || !is_available(way, target)) continue;
    if (way.needs_small_pairs && !has_small_pairs_) continue;
    if (best.way != nullptr && relative_time(way, target) >= relative_time(*best.way, target))
      continue;
    const Factors factors{&way, with_dtype({a, other_a}, way.a),
                          with_dtype(forms_of_b, way.stored_b)};
    if (factors.a && factors.b && guard(run % way.depth == 0)) best = factors;
  }
  invariant(best.way != nullptr, "no way to multiply these dtypes");
  return best;
}

Value ProductBuilder::product(const ir::ProductLayout& layout, const ir::Shape& shape,
                              const ProductOperands& operands) const {
  using Role = ir::Product::Role;
  ir::Product kind{layout};
  std::vector<Value> values;
  const auto add = [&](Role role, Value value) {
    if (!value) return;
    kind.roles.push_back(role);
    values.push_back(value);
  };
  add(Role::A, operands.a);
  add(Role::B, operands.b);
  if (operands.bias) {
    const Size& groups = operands.a->shape[layout.batch_rank + layout.row_rank];
    const Size columns = shape.back() / groups;
    const Size padding = round_up(columns, layout.width) - columns;
    Value bias = ir::reshape(operands.bias, {groups, columns});
    if (!surely(columns % layout.width == 0)) bias = ir::pad(bias, 1, 0, padding, 0.0);
    add(Role::Bias, ir::copy(bias));
  }
  add(Role::WinogradB, operands.winograd_b);
  add(Role::AScales, operands.a_scales);
  add(Role::ATerms, operands.a_terms);
  add(Role::BScales, operands.b_scales);
  add(Role::BTerms, operands.b_terms);
  return as_the_op(
      [&] { return rewriter_.graph().add(kind, layout.result_type(), shape, values); });
}

}  // namespace braid::schedule
