#include "ir/build_loop.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "ir/build.h"
#include "support/error.h"

namespace braid::ir {
namespace {

void require_outside_loops(Value value) {
  if (value->loop != kNoLoop) unsupported("a loop lies within another");
}

}  // namespace

LoopBuilder::LoopBuilder(Graph& graph, const Size& steps)
    : graph_(graph), id_(graph.new_loop()), steps_(steps) {
  if (guard(steps < 1)) unsupported("a loop has no steps");
}

Value LoopBuilder::state(Value initial) {
  require_outside_loops(initial);
  const State kind{id_, std::ssize(states_)};
  return states_.emplace_back(graph_.add(kind, initial->dtype, initial->shape, {initial}));
}

Value LoopBuilder::element(Value sequence) {
  require_outside_loops(sequence);
  if (sequence->rank() == 0 || guard(sequence->shape[0] != steps_)) {
    unsupported("a loop of {} steps cannot walk {}", steps_, sequence->shape);
  }
  const Shape shape(sequence->shape.begin() + 1, sequence->shape.end());
  return graph_.add(Element{id_}, sequence->dtype, shape, {sequence});
}

void LoopBuilder::finish(const std::vector<Value>& next_states, const std::vector<Value>& others) {
  invariant(next_states.size() == states_.size(), "each state has a next value");
  std::vector<Value> operands = states_;
  for (size_t index = 0; index < states_.size(); ++index) {
    const Value next = next_states[index];
    const Value state = states_[index];
    if (next->dtype != state->dtype || !guard_equal(next->shape, state->shape)) {
      unsupported("a loop changes the dtype or shape of what it carries");
    }
    operands.push_back(expand(next, state->shape));
  }
  yields_ = next_states;
  for (const Value other : others) {
    if (std::ranges::count(yields_, other) > 0) continue;
    yields_.push_back(other);
    operands.push_back(other);
  }
  loop_ = graph_.add(Loop{id_, steps_, std::ssize(states_)}, DType::Bool, {}, std::move(operands));
}

Value LoopBuilder::yielded(Value yield, bool stacked) const {
  const int64_t index = std::ranges::find(yields_, yield) - yields_.begin();
  invariant(index < std::ssize(yields_), "the loop yields the value");
  Shape shape = loop_->operands[states_.size() + index]->shape;
  if (stacked) shape.insert(shape.begin(), steps_);
  return graph_.add(Yielded{index, stacked}, yield->dtype, std::move(shape), {loop_});
}

}  // namespace braid::ir
