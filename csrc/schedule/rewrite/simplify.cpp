#include "schedule/rewrite/simplify.h"

#include <algorithm>
#include <map>

#include "ir/formula.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {
namespace {

using ir::Value;

constexpr int64_t kMaxUnrolledTerms = 4;   // the widest stride that shuffles serve
constexpr int64_t kMinUnrolledRows = 256;  // fewer are not worth a kernel for each length
constexpr int64_t kMaxSunkNodes = 256;     // that sinking one concatenation may add

bool is_tiny(const ir::Size& size) { return size.constant() && surely(size <= kMaxUnrolledTerms); }

/// sum(x[n, 3]) is x0 + x1 + x2, which vectorises along n and inlines into its user.
Value unroll_tiny_fold(Rewriter& rewriter, Value old) {
  const auto* fold = old->as<ir::Reduce>();
  if (fold == nullptr || old->numel().typical() < kMinUnrolledRows) return {};
  Value x = rewriter[old->operands[0]];
  ir::Size terms = 1;
  for (const int64_t axis : fold->axes) terms *= x->shape[axis];
  if (!is_tiny(terms)) return {};

  for (const int64_t axis : fold->axes) {
    Value total = ir::slice(x, axis, 0, 1);
    for (int64_t i = 1; i < x->shape[axis].fixed(); ++i)
      total = ir::apply(fold->op, {total, ir::slice(x, axis, i, 1)});
    x = total;
  }
  return ir::reduce(fold->op, x, {});
}

/// Many products of tiny matrices, such as rotations of points, would leave most lanes idle.
Value unroll_tiny_product(Rewriter& rewriter, Value old) {
  if (!old->is<ir::MatMul>() || !ir::is_float(old->dtype) ||
      old->numel().typical() < kMinUnrolledRows * kMaxUnrolledTerms)
    return {};
  const Value a = rewriter[old->operands[0]];
  const int64_t last = old->rank() - 1;
  if (!is_tiny(a->shape[last]) || !is_tiny(old->shape[last])) return {};

  const Value b = ir::cast(rewriter[old->operands[1]], old->dtype);
  Value total = ir::slice(a, last, 0, 1) * ir::slice(b, last - 1, 0, 1);
  for (int64_t k = 1; k < a->shape[last].fixed(); ++k)
    total = fma(ir::slice(a, last, k, 1), ir::slice(b, last - 1, k, 1), total);
  return total;
}

/// Only the last of two writes to a window matters, when nothing reads in between.
Value drop_hidden_write(Rewriter& rewriter, Value old) {
  if (!old->is<ir::Update>()) return {};
  const Value user = rewriter.uses().sole_user(old);
  const bool hidden = user && user->is<ir::Update>() && user->operands[1] != old &&
                      same(user->as<ir::Update>()->window, old->as<ir::Update>()->window);
  return hidden ? rewriter[old->operands[0]] : Value();
}

/// f(cat(a, b)) is cat(f(a), f(b)), so the concatenation is stored once, at the end of the chain.
class ConcatSinker {
 public:
  Value operator()(Rewriter& rewriter, Value old) {
    if (!old->is<ir::Elementwise>()) return {};
    for (const Value operand : old->operands) {
      const Value joined = rewriter[operand];
      if (!joined->is<ir::Concat>() || rewriter.uses().sole_user(operand) != old) continue;
      const int64_t added = added_[joined->id] + std::ssize(joined->operands);
      if (added > kMaxSunkNodes) continue;
      const Value sunk = sink(rewriter, old, joined);
      added_[sunk->id] = added;
      return sunk;
    }
    return {};
  }

 private:
  static Value sink(Rewriter& rewriter, Value old, Value joined) {
    const ir::Op op = old->as<ir::Elementwise>()->op;
    const int64_t axis = joined->as<ir::Concat>()->axis;
    std::vector<Value> pieces;
    ir::Size start = 0;
    for (const Value piece : joined->operands) {
      std::vector<Value> parts = rewriter.operands(old);
      for (Value& part : parts) part = ir::slice(part, axis, start, piece->shape[axis]);
      const bool converts = op == ir::Op::Cast || op == ir::Op::Quantize;
      pieces.push_back(converts ? ir::convert(op, parts[0], old->dtype) : ir::apply(op, parts));
      start += piece->shape[axis];
    }
    rewriter.stand_for({old, joined});
    return ir::concat(std::move(pieces), axis);
  }

  std::map<int32_t, int64_t> added_;
};

}  // namespace

std::unique_ptr<ir::Graph> simplify(const ir::Graph& graph) {
  ConcatSinker sink_concat;
  return Rewriter::apply(graph, [&](Rewriter& rewriter, Value old) {
    if (const Value value = unroll_tiny_fold(rewriter, old)) return value;
    if (const Value value = unroll_tiny_product(rewriter, old)) return value;
    if (const Value value = drop_hidden_write(rewriter, old)) return value;
    return sink_concat(rewriter, old);
  });
}

}  // namespace braid::schedule
