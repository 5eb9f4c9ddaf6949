#include "schedule/rewrite/expand_dequantize.h"

#include "ir/build.h"
#include "ir/formula.h"
#include "ir/quantization.h"
#include "schedule/products/operands.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {
namespace {

using ir::Value;

/// Whether a Gather takes whole rows of a matrix, as an embedding does.
bool takes_rows(Value gather) {
  const ir::Indexing& indexing = gather->as<ir::Gather>()->indexing;
  const Value table = gather->operands[0];
  const int64_t last = gather->rank() - 1;
  if (table->rank() != 2 || indexing.indexed != ir::Axes{0} || last < 0) return false;
  std::vector<int64_t> walks(gather->rank(), -1);
  walks[last] = 1;
  return indexing.walks == walks && same(gather->shape[last], table->shape[1]) &&
         is_broadcast_along(gather->operands[1], last);
}

/// Gives [rows, depth / 4, 4].
Value take_packed_rows(Value packed, Value rows) {
  const Value index = ir::reshape(rows, {rows->numel(), 1, 1});
  return ir::gather(packed, {index / ir::kSliver, rem(index, ir::kSliver)},
                    {.indexed = {0, 2}, .walks = {-1, 1, 3}},
                    {rows->numel(), packed->shape[1], packed->shape[3]});
}

Value dequantize_rows(Rewriter& rewriter, Value gather, Value table) {
  const Value index = ir::select_index(rewriter[gather->operands[1]], gather->rank() - 1, 0);
  const Value rows = ir::reshape(index, {index->numel()});
  const ir::Shape shape{rows->numel(), table->shape[1]};
  const auto take = [&](Value x) { return same(x->shape[0], 1) ? x : ir::take(x, 0, rows); };
  const std::vector<Value> parts = rewriter.operands(table);
  const Value values = table->as<ir::Dequantize>()->packing == ir::Packing::None
                           ? ir::expand(take(parts[0]), shape)
                           : ir::reshape(take_packed_rows(parts[0], rows), shape);
  const Value taken = ir::dequantize({}, shape, values, take(parts[1]),
                                     parts.size() > 2 ? take(parts[2]) : Value());
  return ir::reshape(ir::cast(ir::as_quantized(taken)->formula(), gather->dtype), gather->shape);
}

}  // namespace

std::unique_ptr<ir::Graph> expand_dequantize(const ir::Graph& graph) {
  return Rewriter::apply(graph, [](Rewriter& rewriter, Value old) -> Value {
    if (old->is<ir::Dequantize>()) return ir::as_quantized(rewriter.keep(old))->formula();
    if (!old->is<ir::Gather>()) return {};
    Value table = old->operands[0];
    if (table->is(ir::Op::Cast)) table = table->operands[0];
    const auto* kind = table->as<ir::Dequantize>();
    if (kind == nullptr || kind->packing == ir::Packing::Nibbles || !takes_rows(old)) return {};
    rewriter.stand_for({old, table});
    return dequantize_rows(rewriter, old, table);
  });
}

}  // namespace braid::schedule
