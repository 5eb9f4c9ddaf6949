#include "schedule/products/lay_out_matmul.h"

#include "ir/formula.h"
#include "schedule/products/micro_kernel.h"
#include "schedule/products/operands.h"

namespace braid::schedule {
namespace {

using ir::Shape;
using ir::Size;
using ir::Value;
using Form = ir::ProductLayout::Form;

// Each block of rows packs b anew, which beats a trip through memory for a few blocks.
constexpr int64_t kMostRowsPackingInTasks = 400;
// So many elements span a few cache lines. Operands this narrow are as good as packed.
constexpr int64_t kFewRowsOrColumns = 64;
// In a batch, so many rows are one block, which alone reads its matrix of b.
constexpr int64_t kRowsOfOneBlock = 48;
// Below so many elements, a matrix of the result does not repay a kernel's call to transpose it.
constexpr int64_t kSmallestTurnedMatrix = 1024;
constexpr double kCostOfCopyInCache = 0.5;  // against one through memory
constexpr int64_t kDepthOfAPart = 1024;
constexpr int64_t kFewestParts = 16;

Value transposed(Value matrix) {
  return ir::transpose(matrix, matrix->rank() - 2, matrix->rank() - 1);
}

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
  bool has_contiguous_depth() const {
    return same(depth(), 1) || same(window_of(a).strides.back(), 1);
  }
  /// A narrow a that lies transposed is not worth a copy, unless many panels would read it.
  bool reads_a_by_terms() const {
    return !has_contiguous_depth() && ir::is_float(a->dtype) && has_contiguous_rows() &&
           std::max(window_of(a).strides.back().typical(), columns().typical()) <=
               kFewRowsOrColumns;
  }
  bool is_packed_once() const {
    return (b->is_constant && !a->is_constant) ||
           (b->loop == ir::kNoLoop && a->loop != ir::kNoLoop);
  }
  bool repays_packing() const {
    if (is_packed_once()) return true;
    if (!has_contiguous_rows()) return rows.typical() > kRowsToRepayPacking;
    if (window_of(b).strides[batch_rank()].typical() <= kFewRowsOrColumns) return false;
    return rows.typical() > (batch_rank() == 0 ? kMostRowsPackingInTasks : kRowsToRepayPacking);
  }

  bool transposes_b_in_tasks() const {
    return !is_packed_once() && !has_contiguous_rows() && has_contiguous_columns() &&
           a->dtype == b->dtype && ir::is_float(a->dtype) &&
           rows.typical() <= (batch_rank() == 0 ? kMostRowsPackingInTasks : kRowsOfOneBlock);
  }

  /// On each call.
  double elements_copied() const {
    const bool copies_a = !has_contiguous_depth() && !reads_a_by_terms();
    const bool copies_b =
        !is_packed_once() &&
        (repays_packing() || (!has_contiguous_rows() && !has_contiguous_columns()));
    const double share_of_b = !copies_b ? 0 : transposes_b_in_tasks() ? kCostOfCopyInCache : 1;
    return (copies_a ? a->numel().mean() : 0) + share_of_b * b->numel().mean();
  }

  Value a;
  Value b;
  Shape batch;
  Value bias;
  Size rows;
};

/// With the axes of `factors.b` after those of the batch and the group.
Value build(const ProductBuilder& builder, const Multiplying& m, const ir::ProductLayout& layout,
            const Factors& factors) {
  const int64_t last = m.a->rank() - 1;
  Value a = ir::unsqueeze(factors.a, last);
  // Each term is then a tap of its own, which may lie anywhere.
  if (m.reads_a_by_terms()) a = ir::unsqueeze(a, a->rank());
  Value b = ir::unsqueeze(factors.b, m.batch_rank());
  b = ir::expand(b, joined(m.batch, {b->shape.begin() + m.batch_rank(), b->shape.end()}));
  return builder.product(layout, joined(first_axes(m.a, last), {m.columns()}), {a, b, m.bias});
}

/// Summing the lanes repays if it spares a few rows a transposition, or if the columns would leave
/// most lanes idle.
bool prefers_dots(const Multiplying& m, int64_t lanes) {
  constexpr int64_t kTermsAsLongAsALaneSum = 6;
  const int64_t depth = m.depth().typical();
  const bool spares_packing = !m.repays_packing() && m.has_contiguous_columns() &&
                              kTermsAsLongAsALaneSum * m.rows.typical() <= depth;
  return !m.reads_a_by_terms() &&
         (spares_packing || (depth >= 2 * lanes && m.columns().typical() <= lanes / 2));
}

Value as_one_product(const ProductBuilder& builder, const Multiplying& m) {
  Factors factors = builder.choose_factors(m.a, {m.b}, 1);
  ir::ProductLayout layout{Form::Outer, factors.way, m.batch_rank(), m.row_rank(),
                           builder.panel_width(m.columns())};
  if (prefers_dots(m, builder.lanes())) {
    factors.b = transposed(m.b);
    if (m.b->is_constant) factors.b = ir::copy(factors.b);
    layout.form = Form::Dot;
    layout.sliver = layout.width = dot_width(m.rows, m.columns());
    return build(builder, m, layout, factors);
  }

  // Other ways to multiply are faster, but need b to be packed.
  const bool is_plain = m.b->dtype == m.a->dtype && ir::is_float(m.a->dtype);
  layout.reads_b_in_place = !m.repays_packing() && m.has_contiguous_rows() &&
                            (is_plain || m.rows.typical() <= kRowsToRepayPacking);
  if (m.transposes_b_in_tasks()) {
    layout.reads_b_in_place = layout.is_b_transposed = true;
    factors.b = ir::unsqueeze(transposed(m.b), m.batch_rank());
  } else if (layout.reads_b_in_place) {
    factors.b = ir::unsqueeze(m.b, m.batch_rank());
  } else {
    const Value panels = panels_of(m.b, layout.width);
    factors = builder.choose_factors(m.a, {panels}, m.reads_a_by_terms() ? 1 : m.depth());
    factors.b = packed(panels, *(layout.multiply_add = factors.way));
  }
  return build(builder, m, layout, factors);
}

Value with_bias(const ProductBuilder& builder, Value product, Value bias) {
  return bias ? builder.as_the_op([&] { return product + bias; }) : product;
}

/// Whether b' a' copies less than a b does, though its result may have to be transposed.
bool is_better_turned(const Multiplying& m, Value a, Value b) {
  // The scores of an attention must keep their rows, to be chained with their softmax.
  if (a->dtype != b->dtype || !ir::is_float(a->dtype) ||
      (m.batch_rank() > 0 && m.has_contiguous_depth()))
    return false;
  const bool is_vector = same(m.rows, 1) || same(m.columns(), 1);
  if (!is_vector && m.batch_rank() > 0 && (m.rows * m.columns()).typical() < kSmallestTurnedMatrix)
    return false;
  const double result = is_vector ? 0 : (ir::numel(m.batch) * m.rows * m.columns()).mean();
  return Multiplying(transposed(b), transposed(a), {}).elements_copied() + result <
         m.elements_copied();
}

/// A small result with a long depth has too few blocks for the threads. So parts of the depth
/// become a batch, whose results are summed.
Value in_parts_of_depth(const ProductBuilder& builder, const Multiplying& m) {
  const Size parts = (m.depth() - 1) / kDepthOfAPart;
  const Size most = parts * kDepthOfAPart;
  const Value a = ir::reshape(m.a, {m.rows, m.depth()});
  const Value a_parts = ir::reshape(ir::slice(a, 1, 0, most), {m.rows, parts, kDepthOfAPart});
  const Value b_parts =
      ir::reshape(ir::slice(m.b, 0, 0, most), {parts, kDepthOfAPart, m.columns()});
  const Value each = as_one_product(builder, {ir::transpose(a_parts, 0, 1), b_parts, {}});
  const Value rest = as_one_product(builder, {ir::slice(a, 1, most, m.depth() - most),
                                              ir::slice(m.b, 0, most, m.depth() - most), m.bias});
  return builder.as_the_op([&] {
    return ir::reshape(ir::reduce(ir::Op::Add, each, {0}) + rest,
                       joined(first_axes(m.a, m.a->rank() - 1), {m.columns()}));
  });
}

bool is_argument(Value value) {
  while (value->is<ir::View>()) value = value->operands[0];
  return value->is<ir::Input>();
}

/// The contiguous axis of an argument most often holds features, whose number does not change from
/// call to call and is a round one. Knowing that saves masks or padding, at the price of one more
/// plan at worst.
void guard_round_columns(const ProductBuilder& builder, const Size& columns) {
  for (int64_t width = builder.fastest_width(); width >= 2 * builder.lanes(); width /= 2) {
    if (guard(columns % width == 0)) return;
  }
}

}  // namespace

Value lay_out_matmul(const ProductBuilder& builder, Value a, Value b, Value bias) {
  const Multiplying m(a, b, bias);
  if (m.batch_rank() == 0 && ir::is_float(a->dtype) && !m.b->is_constant &&
      std::max(m.rows.typical(), m.columns().typical()) <= kFewRowsOrColumns &&
      can_assume(m.depth() > kFewestParts * kDepthOfAPart))
    return in_parts_of_depth(builder, m);
  if (is_better_turned(m, a, b)) {
    const Value turned = as_one_product(builder, {transposed(b), transposed(a), {}});
    return with_bias(builder, transposed(turned), bias);
  }
  if (m.has_contiguous_rows() && is_argument(m.b)) guard_round_columns(builder, m.columns());
  return as_one_product(builder, m);
}

}  // namespace braid::schedule
