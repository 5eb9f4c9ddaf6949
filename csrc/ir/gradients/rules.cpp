#include "ir/gradients/rules.h"

#include <algorithm>

#include "support/error.h"

namespace braid::ir {

Value variable(Value value) { return value->graph->track(value, {.is_variable = true}); }

Value without_gradient(Value value) {
  return value->needs_gradient ? value->graph->track(value, {}) : value;
}

Value with_gradient(Value value, std::vector<Value> inputs, Pullback pullback) {
  if (!is_float(value->dtype) || std::ranges::none_of(inputs, &Node::needs_gradient))
    return without_gradient(value);
  return value->graph->track(value, {std::move(inputs), std::move(pullback)});
}

Value with_gradient(Value value, Value input, std::function<Value(Value)> pullback) {
  return with_gradient(value, std::vector{input},
                       [pullback = std::move(pullback)](Value gradient, Value /*result*/) {
                         return std::vector{pullback(gradient)};
                       });
}

Value with_gradient_of(Value value, Value twin) {
  return with_gradient(value, std::vector{twin}, nullptr);
}

Value with_zero_gradient(Value value, std::vector<Value> inputs) {
  const size_t count = inputs.size();
  return with_gradient(value, std::move(inputs),
                       [count](Value, Value) { return std::vector<Value>(count); });
}

Value first_order_only(Value gradient, std::vector<Value> inputs) {
  return with_gradient(gradient, std::move(inputs), [](Value, Value) -> std::vector<Value> {
    unsupported("its second derivative is not compiled");
  });
}

}  // namespace braid::ir
