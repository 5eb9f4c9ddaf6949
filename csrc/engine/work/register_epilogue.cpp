#include "engine/work/register_epilogue.h"

#include <cmath>
#include <cstring>

namespace braid::engine {
namespace {

using schedule::Access;
using schedule::Expr;
using schedule::ExprId;
using schedule::Nest;

/// The window that an access's rows start in, if its columns are contiguous.
std::optional<ir::Geometry> rows_of(const Nest& nest, const Access& access) {
  const ir::Geometry all = nest.geometry(access);
  const auto rank =
      std::ranges::count(nest.loops, schedule::Loop::Kind::Row, &schedule::Loop::kind);
  if (!all.axes(rank, all.rank()).is_contiguous()) return std::nullopt;
  return all.axes(0, rank).coalesced();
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

template <typename T>
void set_bounds(RegisterEpilogue& epilogue, double least, double greatest) {
  const std::array bounds{static_cast<T>(least), static_cast<T>(greatest)};
  std::memcpy(epilogue.bounds.data(), bounds.data(), sizeof(bounds));
}

}  // namespace

std::optional<RegisterEpilogue> RegisterEpilogue::match(const schedule::Product& product,
                                                        const schedule::Schedule& schedule) {
  const bool has_whole_strips = product.layout.form != ir::ProductLayout::Form::Dot &&
                                product.layout.winograd_tile == 0 &&
                                product.columns % product.layout.width == 0 && product.rows() > 2;
  if (!product.epilogue || !has_whole_strips) return std::nullopt;
  const Nest& nest = *product.epilogue;
  const ir::DType dtype = schedule.buffers[product.result].dtype;
  const Access& stored = nest.accesses[nest.stores[0].access];
  ExprId id = nest.stores[0].values[0];
  const auto rows = rows_of(nest, stored);
  if (nest.reduces() || nest.stores.size() != 1 || stored.group != 1 ||
      nest.exprs[id].dtype != dtype || !rows)
    return std::nullopt;

  RegisterEpilogue result{{schedule, stored.buffer, stored.offset}, *rows};
  const double greatest = peel_bound(nest, id, ir::Op::Min, INFINITY);
  const double least = peel_bound(nest, id, ir::Op::Max, -INFINITY);
  (dtype == ir::DType::Float32 ? set_bounds<float> : set_bounds<double>)(result, least, greatest);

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
  const auto residual_rows = rows_of(nest, *residual);
  if (!residual_rows || residual_rows->rank() != 1) return std::nullopt;
  result.residual.emplace(schedule, residual->buffer, residual->offset);
  result.residual_stride = residual_rows->strides[0];
  return result;
}

}  // namespace braid::engine
