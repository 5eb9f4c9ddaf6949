#include "schedule/loops/repack_loads.h"

#include <algorithm>

#include "schedule/loops/nest_cost.h"

namespace braid::schedule {
namespace {

// The copy reads the operand once more, and costs a launch. After this many uses that is a small
// part of what it saves.
constexpr int64_t kLeastUses = 16;

}  // namespace

std::vector<Nest> repack_reused_loads(Nest& nest, Schedule& schedule) {
  std::vector<Nest> copies;
  for (Expr& expr : nest.exprs) {
    if (expr.kind != Expr::Kind::Load || expr.is_indirect()) continue;
    const Access access = nest.accesses[expr.access];
    const ir::Size elements = nest.footprint(access);
    if (move_cost(access.strides[nest.vector.loop], 1) == 0 ||
        elements.typical() * kLeastUses > nest.iterations().typical())
      continue;

    ir::Shape extents = nest.extents();
    for (int64_t l = 0; l < nest.rank(); ++l) {
      if (same(access.strides[l], 0)) extents[l] = 1;
    }
    ir::Axes order = ir::all_axes(nest.rank());
    std::rotate(order.begin() + nest.vector.loop, order.begin() + nest.vector.loop + 1,
                order.end());
    const ir::Geometry dense{extents, ir::dense_strides(extents, order)};
    const Access packed{schedule.add_temporary(expr.dtype, elements),
                        dense.expanded(nest.extents()).strides};
    copies.push_back(copy_nest(extents, expr.dtype, access, packed));
    expr.access = nest.add(packed);
  }
  nest.prune();
  return copies;
}

}  // namespace braid::schedule
