#include "schedule/rewrite/drop_gradient_rules.h"

#include "ir/build.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {

std::unique_ptr<ir::Graph> drop_gradient_rules(const ir::Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, ir::Value old) -> ir::Value {
    if (old->is<ir::Tracked>()) return rewriter[old->operands[0]];
    // The builders simplify what a rule had hidden from them, such as a literal or a broadcast.
    const auto* elementwise = old->as<ir::Elementwise>();
    if (elementwise == nullptr) return {};
    return old->is(ir::Op::Cast) || old->is(ir::Op::Quantize)
               ? ir::convert(elementwise->op, rewriter[old->operands[0]], old->dtype)
               : ir::apply(elementwise->op, rewriter.operands(old));
  });
}

}  // namespace braid::schedule
