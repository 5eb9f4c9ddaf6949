#include "schedule/products/register_epilogue.h"

#include <cmath>

namespace braid::schedule {
namespace {

/// Where an access's rows start, if its columns are contiguous.
std::optional<Place> rows_of(const Nest& nest, const Access& access) {
  const ir::Geometry all = nest.geometry(access);
  const auto rank = std::ranges::count(nest.loops, Loop::Kind::Row, &Loop::kind);
  if (!all.axes(rank, all.rank()).is_contiguous()) return std::nullopt;
  Place rows{access.buffer, all.axes(0, rank).coalesced()};
  rows.geometry.offset = access.offset;
  return rows;
}

/// Steps from `op(x, literal)` to x, and returns the literal.
double peel_bound(const Nest& nest, ExprId& id, ir::Op op, double none) {
  const Expr& expr = nest.exprs[id];
  if (expr.kind != Expr::Kind::Apply || expr.op != op) return none;
  const Expr& bound = nest.exprs[expr.operands[1]];
  if (bound.kind != Expr::Kind::Literal || std::isnan(std::get<double>(bound.literal))) return none;
  id = expr.operands[0];
  return std::get<double>(bound.literal);
}

}  // namespace

std::optional<RegisterEpilogue> as_register_epilogue(const Product& product) {
  const bool has_whole_panels = product.layout.form != ir::ProductLayout::Form::Dot &&
                                surely(product.columns % product.layout.width == 0);
  const ir::DType type = product.layout.result_type();
  if (!product.epilogue || !has_whole_panels || !ir::is_float(type)) return std::nullopt;
  const Nest& nest = *product.epilogue;
  ExprId id = nest.stores[0].values[0];
  const auto destination = rows_of(nest, nest.accesses[nest.stores[0].access]);
  if (nest.reduces() || nest.stores.size() != 1 || !destination || nest.exprs[id].dtype != type)
    return std::nullopt;

  RegisterEpilogue result{*destination};
  result.greatest = peel_bound(nest, id, ir::Op::Min, INFINITY);
  result.least = peel_bound(nest, id, ir::Op::Max, -INFINITY);

  const auto loaded = [&](ExprId expr) {
    const Expr& e = nest.exprs[expr];
    return e.kind == Expr::Kind::Load && !e.is_indirect() ? &nest.accesses[e.access] : nullptr;
  };
  const auto is_tile = [&](const Access* access) {
    return access != nullptr && access->buffer == product.result;
  };
  if (is_tile(loaded(id))) return result;

  const Expr& sum = nest.exprs[id];
  if (sum.kind != Expr::Kind::Apply || sum.op != ir::Op::Add) return std::nullopt;
  const Access* tile = loaded(sum.operands[0]);
  const Access* residual = loaded(sum.operands[1]);
  if (!is_tile(tile)) std::swap(tile, residual);
  if (!is_tile(tile) || residual == nullptr || is_tile(residual)) return std::nullopt;
  result.residual = rows_of(nest, *residual);
  if (!result.residual || result.residual->geometry.rank() != 1) return std::nullopt;
  return result;
}

}  // namespace braid::schedule
