#include "schedule/loops/dependence.h"

namespace braid::schedule {

Dependence::Dependence(const Nest& nest) {
  for (int64_t l = 0; l < nest.rank(); ++l) reduced |= nest.loops[l].is_reduced() ? loop_bit(l) : 0;
  const LoopSet all = loop_bit(nest.rank()) - 1;

  for (const Expr& expr : nest.exprs) {
    LoopSet set = expr.access != kNone ? loops_of(nest.accesses[expr.access]) : 0;
    int pass = 0;
    for (const ExprId operand : expr.operands) {
      set |= loops[operand];
      pass = std::max(pass, ready[operand]);
    }
    // A fold is computed where its loops are, even if its operand ignores the loops around them.
    if (expr.kind == Expr::Kind::Scan) set = all;
    if (expr.kind == Expr::Kind::Reduce) {
      set = all & ~reduced;
      folding_passes = std::max(folding_passes, ++pass);
    }
    loops.push_back(set);
    ready.push_back(pass);
  }
}

LoopSet loops_of(const Access& access) {
  LoopSet set = 0;
  for (int64_t l = 0; l < std::ssize(access.strides); ++l)
    set |= access.follows(l) ? loop_bit(l) : 0;
  return set;
}

std::vector<ExprId> roots_of_pass(const Nest& nest, const Dependence& dependence, int pass) {
  std::vector<ExprId> roots;
  for (size_t id = 0; id < nest.exprs.size(); ++id) {
    const Expr& expr = nest.exprs[id];
    if (expr.kind == Expr::Kind::Reduce && dependence.ready[id] == pass + 1)
      roots.push_back(expr.operands[0]);
  }
  if (pass < dependence.folding_passes) return roots;
  for (const Store& store : nest.stores) {
    roots.insert(roots.end(), store.values.begin(), store.values.end());
    if (store.shift != kNone) roots.push_back(store.shift);
  }
  return roots;
}

}  // namespace braid::schedule
