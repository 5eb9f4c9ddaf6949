#include "schedule/products/product_builder.h"

#include "ir/build.h"
#include "schedule/products/multiply_adds.h"
#include "schedule/products/operands.h"
#include "support/arithmetic.h"
#include "support/error.h"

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

Value packed(Value panels, const ir::MultiplyAdd& way) {
  if (way.terms == 1) return ir::copy(panels);
  const int64_t k = panels->rank() - 2;
  const ir::Shape by_lane = joined(first_axes(panels, k),
                                   {panels->shape[k] / way.terms, way.terms, panels->shape[k + 1]});
  return ir::reshape(ir::copy(ir::transpose(ir::reshape(panels, by_lane), k + 1, k + 2)),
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

Factors ProductBuilder::choose_factors(Value a, std::initializer_list<Value> forms_of_b,
                                       int64_t run) const {
  const auto with_dtype = [](std::initializer_list<Value> forms, ir::DType dtype) {
    const auto* form = std::ranges::find_if(forms, [&](Value v) { return v && v->dtype == dtype; });
    return form != forms.end() ? *form : Value();
  };
  const Target& target = config_.target;
  const Value narrow_a = before_widening(a);
  Factors best{};
  for (const ir::MultiplyAdd& way : multiply_adds()) {
    if (way.sum != old_->dtype || !is_available(way, target) || run % way.depth != 0) continue;
    if (best.way != nullptr && relative_time(way, target) >= relative_time(*best.way, target))
      continue;
    const Factors factors{&way, with_dtype({a, narrow_a}, way.a),
                          with_dtype(forms_of_b, way.stored_b)};
    if (factors.a && factors.b) best = factors;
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
    kind.roles.push_back(role);
    values.push_back(value);
  };
  add(Role::A, operands.a);
  add(Role::B, operands.b);
  if (operands.bias) {
    const int64_t groups = operands.a->shape[layout.batch_rank + layout.row_rank];
    const int64_t columns = shape.back() / groups;
    const int64_t padding = round_up(columns, layout.width) - columns;
    add(Role::Bias,
        ir::copy(ir::pad(ir::reshape(operands.bias, {groups, columns}), 1, 0, padding, 0.0)));
  }
  if (operands.winograd_b) add(Role::WinogradB, operands.winograd_b);
  return as_the_op([&] { return rewriter_.graph().add(kind, old_->dtype, shape, values); });
}

}  // namespace braid::schedule
