#include "ir/gradients/reverse_loop.h"

#include <algorithm>
#include <unordered_map>

#include "ir/build_loop.h"
#include "ir/formula.h"
#include "ir/gradients/differentiate.h"
#include "ir/gradients/rules.h"

// One step of the body is differentiated where it lies. That work is then copied into a second
// loop, which carries the gradients of the states and reads the states themselves from a stack.

namespace braid::ir {
namespace {

class Reverser {
 public:
  Reverser(Value loop, std::span<const YieldGradient> given)
      : loop_(loop),
        given_(given),
        kind_(*loop->as<Loop>()),
        graph_(*loop->graph),
        first_new_(std::ssize(graph_.nodes())),
        reverse_(graph_, kind_.steps) {}

  std::vector<std::pair<Value, Value>> run() {
    const std::span<const Value> states = std::span(loop_->operands).first(kind_.states);
    std::vector<Value> inputs(states.begin(), states.end());
    add_other_inputs(inputs);
    const std::vector<Value> gradients = differentiate(seeds(), inputs, inputs);

    std::vector<Value> next;
    for (size_t i = 0; i < states.size(); ++i)
      next.push_back(gradients[i] ? copied(gradients[i]) : zeros_like(states[i]));
    std::vector<Deferred> totals;
    for (size_t i = states.size(); i < inputs.size(); ++i) {
      const Value term = gradients[i] ? copied(gradients[i]) : Value();
      totals.push_back(!term                      ? nullptr
                       : inputs[i]->is<Element>() ? in_order(stack(term))
                                                  : sum(term));
    }
    reverse_.finish(next, stacked_);

    std::vector<std::pair<Value, Value>> terms;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!gradients[i]) continue;
      const Value term = i < states.size() ? reverse_.last(next[i]) : totals[i - states.size()]();
      terms.emplace_back(inputs[i]->loop == kNoLoop ? inputs[i] : inputs[i]->operands[0],
                         first_order_only(term, {term, loop_}));
    }
    return terms;
  }

 private:
  /// A value that can be built once the reverse loop is finished.
  using Deferred = std::function<Value()>;

  Value yield(int64_t index) const { return loop_->operands[kind_.states + index]; }
  Value zeros_like(Value x) const { return full(graph_, 0.0, compute_type(x->dtype), x->shape); }

  const YieldGradient* find(const Yielded& wanted) const {
    const auto found = std::ranges::find_if(given_, [&](const YieldGradient& x) {
      return x.yielded.index == wanted.index && x.yielded.stacked == wanted.stacked;
    });
    return found != given_.end() ? &*found : nullptr;
  }

  /// The Elements, and the values from outside that each step reads.
  void add_other_inputs(std::vector<Value>& inputs) const {
    const auto add = [&](Value value) {
      if (value->needs_gradient && std::ranges::count(inputs, value) == 0) inputs.push_back(value);
    };
    for (const Value value : upstream_of(std::span(loop_->operands).subspan(kind_.states))) {
      if (value->loop != kind_.id || value->is<State>()) continue;
      if (value->is<Element>()) {
        add(value);
        continue;
      }
      for (const Value input : differentiated_inputs(*value))
        if (input->loop == kNoLoop) add(input);
    }
  }

  /// Each gradient is a blank, for which the copy will have a value of the reverse loop.
  std::vector<Seed> seeds() {
    std::vector<Seed> seeds;
    const auto seed = [&](int64_t index, Value gradient) {
      seeds.push_back({yield(index), graph_.track(zeros_like(yield(index)), {})});
      copies_[seeds.back().gradient->id] = gradient;
    };
    for (int64_t index = 0; index < kind_.states; ++index) {
      const YieldGradient* last = find({index, /*stacked=*/false});
      seed(index,
           reverse_.state(last && last->gradient ? last->gradient : zeros_like(yield(index))));
    }
    for (const auto& [yielded, gradient, value] : given_) {
      if (!gradient || (!yielded.stacked && yielded.index < kind_.states)) continue;
      if (!yielded.stacked) unsupported("the gradient of a loop's last value is not compiled");
      seed(yielded.index, reverse_.element(flip(gradient, 0)));
    }
    return seeds;
  }

  /// What each step found in a State.
  Value history_of(Value state) const {
    Shape shape = state->shape;
    shape.insert(shape.begin(), kind_.steps);
    const Yielded all{state->as<State>()->index, /*stacked=*/true};
    const Value after =
        find(all) ? find(all)->value : graph_.add(all, state->dtype, shape, {loop_});
    return concat({unsqueeze(state->operands[0], 0), slice(after, 0, 0, kind_.steps - 1)}, 0);
  }

  Value copied(Value value) {
    if (value->loop != kind_.id && value->id < first_new_) return value;
    if (const auto known = copies_.find(value->id); known != copies_.end()) return known->second;
    return copies_[value->id] = make_copy(value);
  }

  Value make_copy(Value value) {
    if (value->is<State>()) return reverse_.element(flip(history_of(value), 0));
    if (value->is<Element>()) return reverse_.element(flip(value->operands[0], 0));
    std::vector<Value> operands;
    for (const Value operand : value->operands) operands.push_back(copied(operand));
    if (value->is<Tracked>()) return operands[0];
    if (is_owned_copy(value)) return owned_copy(operands[0]);
    // The states are all known, so their products need not wait for each other.
    if (value->is<MatMul>() && value->rank() == 2 && operands[0]->is<Element>() &&
        operands[1]->loop == kNoLoop) {
      const Value all = matmul(all_rows(operands[0]->operands[0]), operands[1]);
      return reverse_.element(reshape(all, {kind_.steps, value->shape[0], value->shape[1]}));
    }
    return graph_.add(value->kind, value->dtype, value->shape, std::move(operands));
  }

  /// A value of the reverse loop at all its steps.
  Deferred stack(Value value) {
    if (value->is<Element>()) return [=] { return value->operands[0]; };
    if (const auto* window = value->as<View>()) {
      Geometry all = window->geometry;
      all.sizes.insert(all.sizes.begin(), kind_.steps);
      all.strides.insert(all.strides.begin(), value->operands[0]->numel());
      return [all, source = stack(value->operands[0])] { return view(source(), all); };
    }
    stacked_.push_back(value);
    return [=, this] { return reverse_.stacked(value); };
  }

  static Deferred in_order(Deferred steps) {
    return [steps = std::move(steps)] { return flip(steps(), 0); };
  }

  /// The sum over all steps. That of a product is one long product.
  Deferred sum(Value term) {
    const std::vector<Value>& x = term->operands;
    if (const auto* window = term->as<View>())
      return [window, source = sum(x[0])] { return view(source(), window->geometry); };
    if (term->is(Op::Add)) return [a = sum(x[0]), b = sum(x[1])] { return a() + b(); };
    if (term->is<MatMul>() && term->rank() == 2) {
      return [a = stack(transpose(x[0], 0, 1)), b = stack(x[1])] {
        return matmul(transpose(all_rows(a()), 0, 1), all_rows(b()));
      };
    }
    return [steps = stack(term)] { return select_index(reduce(Op::Add, steps(), {0}), 0, 0); };
  }

  Value loop_;
  std::span<const YieldGradient> given_;
  const Loop& kind_;
  Graph& graph_;
  int64_t first_new_;
  LoopBuilder reverse_;
  std::unordered_map<int32_t, Value> copies_;
  std::vector<Value> stacked_;
};

}  // namespace

std::vector<std::pair<Value, Value>> reverse_loop(Value loop,
                                                  std::span<const YieldGradient> given) {
  return Reverser(loop, given).run();
}

}  // namespace braid::ir
