#include "schedule/lower/draft.h"

#include <algorithm>

namespace braid::schedule {
namespace {

using ir::Geometry;
using ir::Value;

/// The part of a table's position that follows from the walked coordinates alone.
Geometry walk(const Geometry& table, const ir::Indexing& indexing, const ir::Shape& shape) {
  Geometry walked{shape, {}, table.offset};
  for (const int64_t axis : indexing.walks)
    walked.strides.push_back(axis < 0 ? ir::Size(0) : table.strides[axis]);
  return walked;
}

}  // namespace

Draft::Draft(Memory& memory, const std::vector<Value>& values)
    : memory_(memory),
      shape_(values.front()->shape),
      axis_of_loop_(ir::all_axes(std::ssize(shape_))) {
  do {
    stale_ = false;
    nest_ = {};
    roots_.clear();
    lowered_.clear();
    const Geometry index = refined(Geometry::contiguous(shape_));
    for (const ir::Size& extent : index.sizes) nest_.loops.push_back({extent});
    for (const Value value : values) roots_.push_back(lower(value, index));
  } while (stale_);
}

Geometry Draft::refined(Geometry geometry) const {
  for (const ir::Split& split : splits_) geometry = ir::split_axis(std::move(geometry), split);
  for (int64_t axis = 0; axis < geometry.rank(); ++axis) {
    if (same(geometry.sizes[axis], 1)) geometry.strides[axis] = 0;
  }
  return geometry;
}

ExprId Draft::lower(Value value, const Geometry& index) {
  if (stale_) return kNone;
  const Fingerprint key = Fingerprint().add(value->id, index.strides, index.offset);
  if (const auto known = lowered_.find(key); known != lowered_.end()) return known->second;
  const ExprId expr = lower_anew(value, index);
  lowered_.emplace(key, expr);
  return expr;
}

template <typename Next>
ExprId Draft::through(const Geometry& window, Value value, const Geometry& index, Next next) {
  if (stale_) return kNone;
  if (const auto position = ir::compose(index, window)) return next(*position);
  if (const auto split = ir::split_to_compose(index, window)) {
    splits_.push_back(*split);
    axis_of_loop_.insert(axis_of_loop_.begin() + split->axis, axis_of_loop_[split->axis]);
    stale_ = true;
    return kNone;
  }
  const Place copy = memory_.contiguous(value);
  return load(value->dtype, copy.buffer,
              {index.sizes, index.strides, index.offset + copy.geometry.offset});
}

ExprId Draft::lower_anew(Value value, const Geometry& index) {
  std::optional<Place> place = memory_.find(value);
  if (!place && value->is<ir::Concat>()) place = memory_.strided(value);
  if (place) {
    return through(place->geometry, value, index, [&](const Geometry& position) {
      return load(value->dtype, place->buffer, position);
    });
  }
  if (const auto* literal = value->as<ir::Literal>()) {
    return nest_.add(
        {.kind = Expr::Kind::Literal, .dtype = value->dtype, .literal = literal->value});
  }
  if (const auto* number = value->as<ir::Number>()) return size(number->value);
  if (value->is<ir::Iota>()) return position(index.strides, index.offset);
  if (const auto* view = value->as<ir::View>()) {
    return through(view->geometry, value, index,
                   [&](const Geometry& position) { return lower(value->operands[0], position); });
  }

  // A constant that an op made for itself, such as a divisor, may also be that of ops elsewhere.
  const bool is_own_constant =
      value->is_constant &&
      std::ranges::find_first_of(value->origins, origins_) != value->origins.end();
  if (!is_own_constant) ir::merge_origins(origins_, value->origins);
  if (value->is<ir::Gather>()) return lower_gather(value, index);
  Expr expr{Expr::Kind::Apply, value->dtype, std::get<ir::Elementwise>(value->kind).op};
  for (const Value operand : value->operands) expr.operands.push_back(lower(operand, index));
  return nest_.add(expr);
}

ExprId Draft::lower_gather(Value value, const Geometry& index) {
  const ir::Indexing& indexing = value->as<ir::Gather>()->indexing;
  const Place table = memory_.strided(value->operands[0]);
  return through(
      walk(table.geometry, indexing, value->shape), value, index, [&](const Geometry& position) {
        std::vector<ExprId> indices;
        for (size_t i = 1; i < value->operands.size(); ++i)
          indices.push_back(lower(value->operands[i], index));
        return load(value->dtype, table.buffer, position, table_shift(table, indexing, indices));
      });
}

ExprId Draft::load(ir::DType dtype, BufferId buffer, const Geometry& position, ExprId shift) {
  Expr expr{.kind = Expr::Kind::Load,
            .dtype = dtype,
            .access = nest_.add(Access{buffer, position.strides, position.offset})};
  if (shift != kNone) expr.operands = {shift};
  return nest_.add(expr);
}

ExprId Draft::position(const ir::Strides& strides, const ir::Size& offset) {
  const int32_t access = nest_.add(Access{kNone, strides, offset});
  return nest_.add({.kind = Expr::Kind::Position, .dtype = ir::DType::Int64, .access = access});
}

/// One that differs from call to call is a position which no loop moves.
ExprId Draft::size(const ir::Size& size) {
  if (!size.is_constant()) return position(ir::Strides(nest_.rank()), size);
  return nest_.add(
      {.kind = Expr::Kind::Literal, .dtype = ir::DType::Int64, .literal = size.fixed()});
}

ExprId Draft::table_shift(const Place& table, const ir::Indexing& indexing,
                          std::span<const ExprId> indices) {
  const auto apply = [&](ir::Op op, ExprId a, ExprId b) {
    return nest_.add({Expr::Kind::Apply, ir::DType::Int64, op, {a, b}});
  };
  ExprId shift = kNone;
  for (size_t k = 0; k < indices.size(); ++k) {
    ExprId term = indices[k];
    const ir::Size& stride = table.geometry.strides[indexing.indexed[k]];
    if (!same(stride, 1)) term = apply(ir::Op::Mul, term, size(stride));
    shift = shift == kNone ? term : apply(ir::Op::Add, shift, term);
  }
  return shift;
}

ExprId Draft::fold(Expr::Kind kind, ir::Op op, const ir::Axes& axes) {
  for (int64_t loop = 0; loop < nest_.rank(); ++loop) {
    if (std::ranges::count(axes, axis_of_loop_[loop]) > 0)
      nest_.loops[loop].kind = Loop::Kind::Reduced;
  }
  return nest_.add({kind, nest_.exprs[root(0)].dtype, op, {root(0)}});
}

ir::Axes Draft::preferred_order() const {
  // An indexed axis has no stride to vote with, and must not end up inside the rows being gathered.
  ir::Axes loops = memory_order(nest_);
  for (const Expr& expr : nest_.exprs) {
    if (!expr.is_indirect()) continue;
    if (const int64_t row = nest_.accesses[expr.access].loop_with_stride(1); row != kNone)
      loops.push_back(row);
  }
  ir::Axes order;
  for (const int64_t loop : loops) {
    std::erase(order, axis_of_loop_[loop]);
    order.push_back(axis_of_loop_[loop]);
  }
  return order;
}

Access Draft::access_to(const Place& place) const {
  return Place{place.buffer, refined(place.geometry.expanded(shape_))}.access();
}

void Draft::scatter(const Place& table, const ir::Indexing& indexing, ir::Fold fold) {
  const ExprId shift = table_shift(table, indexing, std::span(roots_).subspan(1));
  const Access access = access_to({table.buffer, walk(table.geometry, indexing, shape_)});
  nest_.stores.push_back({nest_.add(access), {root(0)}, shift, fold});
}

Step Draft::finish() && {
  if (!nest_.is_ordered()) nest_.reorder_loops(memory_order(nest_));
  nest_.coalesce_loops();
  return {std::move(nest_), std::move(origins_)};
}

}  // namespace braid::schedule
