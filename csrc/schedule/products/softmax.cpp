#include "schedule/products/softmax.h"

#include <cmath>

#include "schedule/loops/dependence.h"

namespace braid::schedule {
namespace {

using ir::Op;

bool is(const Expr& expr, Expr::Kind kind, Op op) { return expr.kind == kind && expr.op == op; }

/// The operand of an expression that applies `op`. Like the argument, the result may be null.
const Expr* operand_of(const Nest& nest, const Expr* expr, Op op, size_t operand) {
  return expr != nullptr && is(*expr, Expr::Kind::Apply, op) ? &nest.exprs[expr->operands[operand]]
                                                             : nullptr;
}

/// Whether the expression is the index of the loop.
bool counts(const Nest& nest, const Expr* expr, int64_t loop) {
  if (expr == nullptr || expr->kind != Expr::Kind::Position) return false;
  const Access& access = nest.accesses[expr->access];
  return same(access.offset, 0) && same(access.strides[loop], 1) &&
         loops_of(access) == loop_bit(loop);
}

}  // namespace

bool is_softmax(const Nest& nest) {
  const auto has = [&](Expr::Kind kind, Op op) {
    return std::ranges::any_of(nest.exprs, [&](const Expr& expr) { return is(expr, kind, op); });
  };
  return has(Expr::Kind::Reduce, Op::Max) &&
         (has(Expr::Kind::Apply, Op::SoftmaxExp) || has(Expr::Kind::Apply, Op::Exp));
}

std::optional<ir::Size> causal_period(const Nest& nest) {
  const int64_t column = nest.rank() - 1;
  if (nest.stores.size() != 1 || nest.rank() < 2 || nest.loops[column - 1].is_reduced())
    return std::nullopt;
  const Expr* weight = &nest.exprs[nest.stores[0].values[0]];
  const size_t side =
      operand_of(nest, operand_of(nest, weight, Op::Mul, 0), Op::SoftmaxExp, 0) != nullptr ? 0 : 1;
  const Expr* exponential = operand_of(nest, weight, Op::Mul, side);
  const Expr* score =
      operand_of(nest, operand_of(nest, exponential, Op::SoftmaxExp, 0), Op::Sub, 0);
  const Expr* visible = operand_of(nest, score, Op::Select, 0);
  const Expr* hidden = operand_of(nest, score, Op::Select, 2);
  if (hidden == nullptr || hidden->kind != Expr::Kind::Literal ||
      hidden->literal != ir::Scalar(-INFINITY))
    return std::nullopt;

  // Hidden columns must leave every fold as it is, and be scaled by no more than a value of the
  // row.
  const bool folds_ignore_them = std::ranges::all_of(nest.exprs, [&](const Expr& expr) {
    const Expr* folded = expr.is_fold() ? &nest.exprs[expr.operands[0]] : nullptr;
    return folded == nullptr || (expr.op == Op::Max && folded == score) ||
           (expr.op == Op::Add && folded == exponential);
  });
  const bool is_causal = folds_ignore_them &&
                         !Dependence(nest).varies(weight->operands[1 - side], loop_bit(column)) &&
                         counts(nest, operand_of(nest, visible, Op::Le, 0), column) &&
                         counts(nest, operand_of(nest, visible, Op::Le, 1), column - 1);
  return is_causal ? std::optional(nest.loops[column - 1].extent) : std::nullopt;
}

}  // namespace braid::schedule
