#include "schedule/rewrite/share_scatters.h"

#include <algorithm>

#include "ir/formula.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {
namespace {

using ir::Shape;
using ir::Size;
using ir::Value;

// Each element of a thread's table is cleared and read again, which costs about three terms.
constexpr int64_t kTermsPerElement = 6;
constexpr int64_t kLeastTermsInAPart = 1 << 14;

int64_t count_parts(Value old, int64_t threads) {
  const auto* kind = old->as<ir::Scatter>();
  if (kind == nullptr || kind->fold != ir::Op::Add || old->loop != ir::kNoLoop ||
      ir::is_half(old->dtype) || old->dtype == ir::DType::Bool || kind->indexing.walks.empty() ||
      kind->indexing.walks.front() >= 0)
    return 1;
  const Value terms = old->operands[1];
  const int64_t each =
      std::max(kTermsPerElement * kind->window.numel().typical(), kLeastTermsInAPart);
  const int64_t parts = std::min(threads, terms->numel().typical() / each);
  return parts > 1 && can_assume(terms->shape[0] > 2 * parts) ? parts : 1;
}

Value in_parts(const ir::Scatter& kind, const std::vector<Value>& operands, int64_t parts) {
  const Size rows = operands[1]->shape[0];
  const Size each = (rows - 1) / parts;  // which leaves a rest in every call
  std::vector<Value> shared;
  std::vector<Value> rest;
  for (const Value operand : std::span(operands).subspan(1)) {
    Shape shape = operand->shape;
    shape[0] = each;
    shape.insert(shape.begin(), parts);
    shared.push_back(ir::reshape(ir::slice(operand, 0, 0, parts * each), shape));
    rest.push_back(ir::slice(operand, 0, parts * each, rows - parts * each));
  }

  Shape shape = kind.window.sizes;
  shape.insert(shape.begin(), parts);
  ir::Indexing indexing{.walks = {0}};
  for (const int64_t axis : kind.indexing.indexed) indexing.indexed.push_back(axis + 1);
  for (const int64_t axis : kind.indexing.walks)
    indexing.walks.push_back(axis < 0 ? axis : axis + 1);
  const Value base = operands[0];
  const Value tables =
      ir::scatter(ir::owned_copy(ir::full(*base->graph, int64_t{0}, base->dtype, shape)),
                  ir::Geometry::contiguous(shape), shared[0], {shared.begin() + 1, shared.end()},
                  indexing, kind.fold);

  const Value begun = ir::scatter(base, kind.window, rest[0], {rest.begin() + 1, rest.end()},
                                  kind.indexing, kind.fold);
  const Value sums = ir::select_index(ir::reduce(ir::Op::Add, tables, {0}), 0, 0);
  return ir::update(begun, kind.window, ir::view(begun, kind.window) + sums);
}

}  // namespace

std::unique_ptr<ir::Graph> share_scatters(const ir::Graph& graph, const Config& config) {
  return Rewriter::apply(graph, [&](Rewriter& rewriter, Value old) {
    const int64_t parts = count_parts(old, config.threads);
    return parts > 1 ? in_parts(*old->as<ir::Scatter>(), rewriter.operands(old), parts) : Value();
  });
}

}  // namespace braid::schedule
