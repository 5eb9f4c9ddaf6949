#include "ir/gradients/differentiate.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "ir/convolution_gradients.h"
#include "ir/formula.h"
#include "ir/gradients/gradient_sum.h"
#include "ir/gradients/reverse_loop.h"
#include "ir/gradients/rules.h"
#include "ir/gradients/slopes.h"
#include "ir/print.h"

namespace braid::ir {
namespace {

using NodeIds = std::unordered_set<int32_t>;

NodeIds ids_of(std::span<const Value> values) {
  NodeIds ids;
  for (const Value value : values) ids.insert(value->id);
  return ids;
}

/// Views and rules compute nothing, so they have no origins of their own.
const Origins& origins_of(Value value) {
  while (value->origins.empty() && !value->operands.empty()) value = value->operands[0];
  return value->origins;
}

Value transposed(Value x) { return transpose(x, x->rank() - 2, x->rank() - 1); }

/// The window of the one matrix that a batch repeats, if it does.
std::optional<Geometry> shared_matrix(Value batch) {
  const auto* view = batch->as<View>();
  const int64_t axes = batch->rank() - 2;
  if (view == nullptr || axes == 0 || !same(view->geometry.axes(0, axes).strides, Strides(axes)))
    return std::nullopt;
  Geometry matrix = view->geometry.axes(axes, axes + 2);
  matrix.offset = view->geometry.offset;
  return matrix;
}

/// Comes out in the order that `b` lies in memory, where a linear layer's weight is transposed.
Value right_factor_gradient(Value b, Value a, Value gradient) {
  const auto* view = b->as<View>();
  const bool is_transposed = view != nullptr && same(view->geometry.strides[b->rank() - 2], 1);
  return is_transposed ? transposed(matmul(transposed(gradient), a))
                       : matmul(transposed(a), gradient);
}

/// Each element is the sum of itself and those after it.
Value sums_to_end(Value x, int64_t axis) { return flip(scan(Op::Add, flip(x, axis), axis), axis); }

/// Each element is the product of the others that `axes` fold it with.
Value products_of_others(Value x, const Axes& axes) {
  const Value is_zero = equal(x, 0);
  const Value zero = cast(is_zero, x->dtype);
  const Value factors = where(is_zero, 1, x);
  return where(reduce(Op::Add, zero, axes) > zero, 0, reduce(Op::Mul, factors, axes) / factors);
}

/// Only the first zero of a row, and the factors before it, have any bearing on the products.
Value running_product_gradient(Value x, Value y, int64_t axis, Value gradient) {
  const Value is_zero = equal(x, 0);
  const Value zeros_so_far = scan(Op::Add, cast(is_zero, x->dtype), axis);
  const Value is_first_zero = is_zero & equal(zeros_so_far, 1);
  const Value without_it = scan(Op::Mul, where(is_first_zero, 1, x), axis);
  return where(equal(zeros_so_far, 0), sums_to_end(gradient * y, axis) / x,
               where(is_first_zero, sums_to_end(gradient * without_it, axis), 0));
}

/// Visits the values between the seeds and the targets, last first, and hands the gradient of each
/// on to its inputs.
class Differentiator {
 public:
  std::vector<Value> run(std::span<const Seed> seeds, std::span<const Value> targets,
                         std::span<const Value> stops) {
    std::vector<Value> results;
    for (const Seed& seed : seeds) results.push_back(seed.value);
    const std::vector<Value> upstream = upstream_of(results, stops);
    const NodeIds wanted = ids_of(targets);
    const NodeIds stopped = ids_of(stops);
    std::vector<Value> between;
    for (const Value value : upstream | std::views::reverse) {
      const bool leads_on = !stopped.contains(value->id) &&
                            std::ranges::any_of(differentiated_inputs(*value),
                                                [&](Value input) { return sum_of(input); });
      if (leads_on) between.push_back(value);
      if (leads_on || wanted.contains(value->id)) sums_.emplace(value->id, value);
    }

    for (const auto& [value, gradient] : seeds) add(value, [&] { return gradient; });
    for (const Value value : between | std::views::reverse) {
      note_for_loop(value);
      if (sum_of(value)->is_zero() && !value->is<Loop>()) continue;
      if (const Origins& origins = origins_of(value); !origins.empty())
        value->graph->set_origins(origins);
      try {
        std::visit([&](const auto& kind) { pull_back(value, kind); }, value->kind);
      } catch (const Unsupported& refusal) {
        throw NoGradient(refusal.what());
      }
    }
    std::vector<Value> gradients;
    for (const Value target : targets)
      gradients.push_back(sum_of(target) ? total(target) : Value());
    return gradients;
  }

 private:
  /// Null if the value's gradient is of no use.
  GradientSum* sum_of(Value value) {
    const auto found = sums_.find(value->id);
    return found != sums_.end() ? &found->second : nullptr;
  }

  /// Asked for only when all terms are in.
  Value total(Value value) {
    Value& total = totals_[value->id];
    if (!total) total = sum_of(value)->total();
    return total;
  }

  void add(Value input, const auto& make_term) {
    GradientSum* sum = sum_of(input);
    if (sum == nullptr) return;
    if (const Value term = make_term()) sum->add(term);
  }

  /// A chain of writes has a chain of writes for its gradient, and not a copy for each.
  Value writable(Value gradient) {
    return unwritten_.erase(gradient->id) > 0 ? gradient : owned_copy(gradient);
  }
  Value offered_for_writing(Value write) {
    if (write->is<Update, Scatter>()) unwritten_.insert(write->id);
    return write;
  }

  void pull_back(Value y, const Tracked& kind) {
    const auto& [inputs, pullback, is_variable] = y->graph->rule_of(kind);
    if (!pullback) {
      if (GradientSum* sum = sum_of(inputs[0])) sum->add(*sum_of(y));
      return;
    }
    const std::vector<Value> terms = pullback(total(y), y);
    for (size_t i = 0; i < inputs.size(); ++i) add(inputs[i], [&] { return terms[i]; });
  }

  void pull_back(Value y, const Elementwise& /*kind*/) {
    for (size_t i = 0; i < y->operands.size(); ++i)
      add(y->operands[i], [&] { return operand_gradient(y, i, total(y)); });
  }

  void pull_back(Value y, const View& kind) {
    sum_of(y->operands[0])->add(kind.geometry, total(y));
  }

  void pull_back(Value y, const Copy& /*kind*/) { sum_of(y->operands[0])->add(*sum_of(y)); }

  void pull_back(Value y, const Reduce& kind) {
    const Value x = y->operands[0];
    add(x, [&] {
      const Value g = total(y);
      if (kind.op == Op::Add) return expand(g, x->shape);
      if (kind.op == Op::Mul) return first_order_only(g * products_of_others(x, kind.axes), {x, g});
      // Ties share the gradient evenly.
      const Value is_extreme = cast(equal(x, y), x->dtype);
      return g / reduce(Op::Add, is_extreme, kind.axes) * is_extreme;
    });
  }

  void pull_back(Value y, const Scan& kind) {
    const Value x = y->operands[0];
    const Value g = total(y);
    if (kind.op == Op::Add) return sum_of(x)->add(sums_to_end(g, kind.axis));
    if (kind.op != Op::Mul) unsupported("a running extreme has no compiled gradient");
    sum_of(x)->add(first_order_only(running_product_gradient(x, y, kind.axis, g), {x, g}));
  }

  void pull_back(Value y, const Concat& kind) {
    Size start = 0;
    for (const Value piece : y->operands) {
      add(piece, [&] { return slice(total(y), kind.axis, start, piece->shape[kind.axis]); });
      start += piece->shape[kind.axis];
    }
  }

  void pull_back(Value y, const Gather& kind) {
    sum_of(y->operands[0])
        ->add({y->operands.begin() + 1, y->operands.end()}, kind.indexing, total(y));
  }

  void pull_back(Value y, const Update& kind) {
    const Value g = total(y);
    add(y->operands[1], [&] { return view(g, kind.window); });
    add(y->operands[0], [&] {
      return offered_for_writing(update(writable(g), kind.window, literal_like(g, int64_t{0})));
    });
  }

  void pull_back(Value y, const Scatter& kind) {
    if (kind.fold && kind.fold != Op::Add) unsupported("its fold has no compiled gradient");
    const Value g = total(y);
    const Value written = y->operands[1];
    const std::vector<Value> indices(y->operands.begin() + 2, y->operands.end());
    add(written,
        [&] { return gather(view(g, kind.window), indices, kind.indexing, written->shape); });
    add(y->operands[0], [&] {
      if (kind.fold) return g;
      const Value zeros = full(*y->graph, int64_t{0}, g->dtype, written->shape);
      return offered_for_writing(scatter(writable(g), kind.window, zeros, indices, kind.indexing));
    });
  }

  void pull_back(Value y, const MatMul& /*kind*/) {
    const Value a = y->operands[0];
    const Value b = y->operands[1];
    add(a, [&] { return matmul(total(y), transposed(b)); });
    if (sum_of(b) == nullptr) return;
    const std::optional<Geometry> matrix = shared_matrix(b);
    if (!matrix) return sum_of(b)->add(right_factor_gradient(b, a, total(y)));
    // One long product takes the place of a sum of many.
    const Value source = b->operands[0];
    sum_of(source)->add(*matrix, right_factor_gradient(b, all_rows(a), all_rows(total(y))));
  }

  void pull_back(Value y, const Convolution& kind) {
    const Value x = y->operands[0];
    const Value w = y->operands[1];
    add(x, [&] { return convolution_input_gradient(x, w, kind.window, total(y)); });
    add(w, [&] { return convolution_filter_gradient(x, w, kind.window, total(y)); });
  }

  /// Tells a loop of its results, and of saved twins that spare it from running again.
  void note_for_loop(Value value) {
    if (const auto* tracked = value->as<Tracked>()) {
      const GradientRule& rule = value->graph->rule_of(*tracked);
      if (!rule.pullback && rule.inputs[0]->is<Yielded>()) twins_[rule.inputs[0]->id] = value;
    } else if (const auto* yielded = value->as<Yielded>()) {
      yield_gradients_[value->operands[0]->id].push_back(
          {*yielded, sum_of(value)->is_zero() ? Value() : total(value),
           twins_.try_emplace(value->id, value).first->second});
    }
  }

  static void pull_back(Value /*y*/, const Yielded& /*kind*/) {}

  void pull_back(Value y, const Loop& /*kind*/) {
    for (const auto& [input, term] : reverse_loop(y, yield_gradients_.at(y->id)))
      add(input, [&] { return term; });
  }

  static void pull_back(Value y, const auto& /*kind*/) {
    unsupported("the gradient of {} is not compiled", kind_name(*y));
  }

  std::unordered_map<int32_t, GradientSum> sums_;
  std::unordered_map<int32_t, Value> totals_;
  std::unordered_map<int32_t, std::vector<YieldGradient>> yield_gradients_;  ///< by loop
  std::unordered_map<int32_t, Value> twins_;
  NodeIds unwritten_;
};

}  // namespace

std::vector<Value> differentiate(std::span<const Seed> seeds, std::span<const Value> targets,
                                 std::span<const Value> stops) {
  return Differentiator().run(seeds, targets, stops);
}

Value all_rows(Value batch) {
  return reshape(batch,
                 {numel(std::span(batch->shape).first(batch->rank() - 1)), batch->shape.back()});
}

std::vector<Value> upstream_of(std::span<const Value> results, std::span<const Value> stops) {
  const NodeIds stopped = ids_of(stops);
  std::vector<Value> found;
  NodeIds seen;
  const auto visit = [&](Value value) {
    if (value->needs_gradient && seen.insert(value->id).second) found.push_back(value);
  };
  std::ranges::for_each(results, visit);
  for (size_t next = 0; next < found.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows
    const Value value = found[next];
    if (!stopped.contains(value->id)) std::ranges::for_each(differentiated_inputs(*value), visit);
  }
  std::ranges::sort(found, std::greater(), &Node::id);
  return found;
}

}  // namespace braid::ir
