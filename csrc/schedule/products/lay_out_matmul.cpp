#include "schedule/products/lay_out_matmul.h"

#include "schedule/products/operands.h"

namespace braid::schedule {
namespace {

using ir::Shape;
using ir::Size;
using ir::Value;
using Form = ir::ProductLayout::Form;

// Packing reads and writes all of b, which takes about as long as one strip does, and then saves
// each strip about a sixth of its time. So it repays from six strips of six rows on.
constexpr int64_t kRowsToRepayPacking = 36;
// A whole number of panels, of one to four vectors each.
constexpr int64_t kVectorsInAnyPanels = 12;

/// The columns of a Dot kernel: with fewer rows, it has registers for more.
int64_t dot_width(const Size& rows, const Size& columns) {
  constexpr int64_t kForOneRow = 8;
  constexpr int64_t kForSeveralRows = 4;
  return same(columns, 1) ? 1 : same(rows, 1) ? kForOneRow : kForSeveralRows;
}

/// A matrix product, with no batch axes that b does not vary along: those at the end are more rows,
/// and along the others b has one element, so that it is packed once.
struct Multiplying {
  Multiplying(Value left, Value right, Value addend)
      : a(left), batch(first_axes(left, varying_batch_rank(right))), bias(addend) {
    b = drop_batch_axes(right, batch_rank());
    for (int64_t axis = 0; axis < batch_rank(); ++axis) {
      if (is_broadcast_along(b, axis)) b = ir::slice(b, axis, 0, 1);
    }
    rows = ir::numel(std::span(a->shape).subspan(batch.size(), row_rank()));
  }

  int64_t batch_rank() const { return std::ssize(batch); }
  int64_t row_rank() const { return a->rank() - 1 - batch_rank(); }
  const Size& depth() const { return a->shape.back(); }
  const Size& columns() const { return b->shape.back(); }
  bool has_contiguous_rows() const { return same(window_of(b).strides.back(), 1); }
  bool has_contiguous_columns() const { return same(window_of(b).strides[batch_rank()], 1); }
  bool repays_packing() const {
    const bool is_packed_once =
        (b->is_constant && !a->is_constant) || (b->loop == ir::kNoLoop && a->loop != ir::kNoLoop);
    return is_packed_once || rows.typical() > kRowsToRepayPacking;
  }

  Value a;
  Value b;
  Shape batch;
  Value bias;
  Size rows;
};

Value build(const ProductBuilder& builder, const Multiplying& m, Form form, int64_t width,
            const Factors& factors) {
  const ir::ProductLayout layout{form, factors.way, m.batch_rank(), m.row_rank(), width};
  Value b = ir::unsqueeze(factors.b, m.batch_rank());
  b = ir::expand(b, joined(m.batch, {b->shape.begin() + m.batch_rank(), b->shape.end()}));
  const int64_t last = m.a->rank() - 1;
  return builder.product(layout, joined(first_axes(m.a, last), {m.columns()}),
                         {ir::unsqueeze(factors.a, last), b, m.bias});
}

Value as_one_product(const ProductBuilder& builder, const Multiplying& m) {
  const int64_t lanes = builder.lanes();
  Factors factors = builder.choose_factors(m.a, {m.b}, 1);
  // Summing the lanes repays from two vectors of depth on.
  if (m.depth().typical() >= 2 * lanes &&
      (m.columns().typical() <= lanes / 2 || (!m.repays_packing() && m.has_contiguous_columns()))) {
    factors.b = ir::transpose(m.b, m.batch_rank(), m.batch_rank() + 1);
    if (m.b->is_constant) factors.b = ir::copy(factors.b);
    return build(builder, m, Form::Dot, dot_width(m.rows, m.columns()), factors);
  }

  const int64_t width = builder.panel_width(m.columns());
  const Value panels = panels_of(m.b, width);
  if (m.repays_packing() || !m.has_contiguous_rows() || !surely(m.columns() % width == 0)) {
    factors = builder.choose_factors(m.a, {panels}, m.depth());
    factors.b = packed(panels, *factors.way);
  } else {
    factors.b = panels;
  }
  return build(builder, m, Form::Outer, width, factors);
}

bool is_argument(Value value) {
  while (value->is<ir::View>()) value = value->operands[0];
  return value->is<ir::Input>();
}

/// The contiguous axis of an argument most often holds features, whose number does not change from
/// call to call and is a round one. Knowing that saves the padding, at the price of one more plan
/// at worst.
void guard_round_columns(const ProductBuilder& builder, const Size& columns) {
  for (int64_t width = builder.fastest_width(); width >= 2 * builder.lanes(); width /= 2) {
    if (guard(columns % width == 0)) return;
  }
}

}  // namespace

Value lay_out_matmul(const ProductBuilder& builder, Value a, Value b, Value bias) {
  const Multiplying m(a, b, bias);
  const Size& columns = m.columns();
  if (!m.has_contiguous_rows()) return as_one_product(builder, m);
  if (is_argument(m.b)) guard_round_columns(builder, columns);

  const int64_t unit = kVectorsInAnyPanels * builder.lanes();
  const bool is_read_once = !m.b->is_constant && !m.repays_packing() &&
                            (m.rows * ir::numel(m.batch)).typical() <= kRowsToRepayPacking;
  if (!is_read_once || surely(columns % builder.panel_width(columns) == 0) ||
      !can_assume(columns > unit)) {
    return as_one_product(builder, m);
  }
  // Most of it can be read where it lies, and only its ragged end is packed.
  const int64_t last = b->rank() - 1;
  const Size whole = round_down(columns - 1, unit);
  const auto part = [&](const Size& start, const Size& count) {
    return as_one_product(builder, {a, ir::slice(b, last, start, count),
                                    bias ? ir::slice(bias, 0, start, count) : Value()});
  };
  return ir::concat({part(0, whole), part(whole, columns - whole)}, last);
}

}  // namespace braid::schedule
