#include "schedule/products/merge_siblings.h"

#include <algorithm>

#include "schedule/products/operands.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {
namespace {

using ir::Value;

constexpr size_t kMaxSiblings = 4;  // their results are all alive at once
constexpr int64_t kResultBeyondCache = 1 << 17;
// Enough for a weight that is transposed, cast and scaled. It bounds the time of the search.
constexpr int kMaxWeightDepth = 6;

/// A constant with a short history, which may be copied ahead of its place in the program.
bool is_plain_weight(Value value, int depth = kMaxWeightDepth) {
  // A quantised weight is read where it lies.
  return value->is_constant && !value->is<ir::Dequantize>() && depth > 0 &&
         std::ranges::all_of(value->operands,
                             [&](Value v) { return is_plain_weight(v, depth - 1); });
}

/// The same matrix for every batch. It is no constant itself if the batch varies from call to call.
bool is_repeated_weight(Value matrix) {
  const ir::Geometry window = window_of(matrix);
  const ir::Geometry one = window.axes(window.rank() - 2, window.rank());
  const Value source = matrix->is<ir::View>() ? matrix->operands[0] : matrix;
  // A view of a view lies in panels already, and merging would make a copy of them.
  return !source->is<ir::View>() && varying_batch_rank(matrix) == 0 && ir::is_constant(one.sizes) &&
         ir::is_constant(one.strides) && window.offset.is_constant() && is_plain_weight(source);
}

bool is_frozen_layer(Value value) {
  return value->is<ir::MatMul>() && ir::is_float(value->dtype) &&
         is_repeated_weight(value->operands[1]) &&
         (value->operands.size() < 3 || is_plain_weight(value->operands[2]));
}

/// Such a product saves little by sharing its left operand, and would lose its epilogue.
bool is_mostly_result(Value product) {
  const int64_t result = product->numel().typical();
  return result > kResultBeyondCache && result > 4 * product->operands[0]->numel().typical();
}

std::vector<Value> siblings_from(Value first, const ir::Uses& uses) {
  std::vector<Value> siblings;
  const std::vector<Value>& users = uses.users(first->operands[0]);
  for (auto it = users.rbegin(); it != users.rend() && siblings.size() < kMaxSiblings; ++it) {
    const Value user = *it;
    if (user->id >= first->id && is_frozen_layer(user) && user->operands[0] == first->operands[0] &&
        user->operands[1]->dtype == first->operands[1]->dtype) {
      siblings.push_back(user);
    }
  }
  return siblings;
}

Value merge(Rewriter& rewriter, Value old) {
  if (!is_frozen_layer(old) || is_mostly_result(old)) return {};
  const std::vector<Value> siblings = siblings_from(old, rewriter.uses());
  if (siblings.size() < 2) return {};

  std::vector<Value> matrices;
  std::vector<Value> biases;
  for (const Value sibling : siblings) {
    const std::vector<Value> operands = rewriter.operands(sibling);
    matrices.push_back(drop_batch_axes(operands[1], 0));
    // Adding -0 changes no bit of any number.
    biases.push_back(operands.size() > 2
                         ? operands[2]
                         : ir::full(rewriter.graph(), -0.0, old->dtype, {sibling->shape.back()}));
  }
  rewriter.stand_for({});
  const Value matrix = ir::concat(matrices, 1);
  const Value bias = ir::concat(biases, 0);
  ir::Shape matrix_shape = old->operands[1]->shape;
  ir::Shape shape = old->shape;
  shape.back() = matrix_shape.back() = bias->numel();

  const std::vector<Value> operands{rewriter[old->operands[0]], ir::expand(matrix, matrix_shape),
                                    bias};
  rewriter.stand_for(siblings);
  const Value merged = rewriter.graph().add(ir::MatMul{}, old->dtype, shape, operands);
  ir::Size start = 0;
  for (const Value sibling : siblings) {
    rewriter.replace(sibling, ir::slice(merged, merged->rank() - 1, start, sibling->shape.back()));
    start += sibling->shape.back();
  }
  return rewriter[old];
}

}  // namespace

std::unique_ptr<ir::Graph> merge_siblings(const ir::Graph& graph) {
  return Rewriter::apply(graph, merge);
}

}  // namespace braid::schedule
