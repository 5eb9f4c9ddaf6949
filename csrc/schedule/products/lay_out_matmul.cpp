#include "schedule/products/lay_out_matmul.h"

#include "schedule/products/operands.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::Shape;
using ir::Value;
using Form = ir::ProductLayout::Form;

// Up to this many rows, packing an operand on every call costs more than it saves.
constexpr int64_t kRowsToRepayPacking = 36;

Value as_one_product(const ProductBuilder& builder, Value a, Value b, Value bias) {
  // Batch axes that b ignores are more rows; along the others that it ignores, it is packed once.
  const int64_t batch_rank = varying_batch_rank(b);
  const int64_t row_rank = a->rank() - 1 - batch_rank;
  const Shape batch = first_axes(a, batch_rank);
  b = drop_batch_axes(b, batch_rank);
  for (int64_t axis = 0; axis < batch_rank; ++axis) {
    if (is_broadcast_along(b, axis)) b = ir::slice(b, axis, 0, 1);
  }
  const int64_t depth = a->shape.back();
  const int64_t columns = b->shape.back();
  const int64_t rows = a->numel() / depth / ir::numel(batch);
  const int64_t lanes = builder.lanes();
  const ir::Strides strides = window_of(b).strides;
  const bool used_as_is = (!b->is_constant || a->is_constant) && rows <= kRowsToRepayPacking;

  ir::ProductLayout layout{Form::Outer, builder.choose_factors(a, {b}, 1).way, batch_rank, row_rank,
                           builder.panel_width(columns)};
  if (depth >= 2 * lanes && (columns <= lanes / 2 || (used_as_is && strides[batch_rank] == 1))) {
    layout.form = Form::Dot;
    layout.width = columns == 1 ? 1 : rows == 1 ? 8 : 4;
    b = ir::transpose(b, batch_rank, batch_rank + 1);
    if (b->is_constant) b = ir::copy(b);
  } else {
    b = panels_of(b, layout.width);
    const bool packs = !used_as_is || columns % layout.width != 0 || strides.back() != 1;
    if (packs) {
      const Factors factors = builder.choose_factors(a, {b}, depth);
      layout.multiply_add = factors.way;
      a = factors.a;
      b = packed(b, *factors.way);
    }
  }
  b = ir::unsqueeze(b, batch_rank);
  b = ir::expand(b, joined(batch, {b->shape.begin() + batch_rank, b->shape.end()}));
  return builder.product(layout, joined(first_axes(a, a->rank() - 1), {columns}),
                         {ir::unsqueeze(a, a->rank() - 1), b, bias});
}

}  // namespace

Value lay_out_matmul(const ProductBuilder& builder, Value a, Value b, Value bias) {
  const int64_t last = b->rank() - 1;
  const int64_t columns = b->shape[last];
  const int64_t whole = round_down(columns, 12 * builder.lanes());  // whole panels of any width
  const bool is_read_once = !b->is_constant && a->numel() <= kRowsToRepayPacking * a->shape[last];
  if (!is_read_once || window_of(b).strides[last] != 1 || whole == 0 ||
      columns % builder.panel_width(columns) == 0) {
    return as_one_product(builder, a, b, bias);
  }
  // Most of it can be read where it lies, and only its ragged end is packed.
  const auto part = [&](int64_t start, int64_t count) {
    return as_one_product(builder, a, ir::slice(b, last, start, count),
                          bias ? ir::slice(bias, 0, start, count) : Value());
  };
  return ir::concat({part(0, whole), part(whole, columns - whole)}, last);
}

}  // namespace braid::schedule
