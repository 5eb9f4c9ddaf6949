#include <algorithm>

#include "ir/build.h"

namespace braid::ir {
namespace {

bool is_literal(Value x, int64_t number) { return as_literal(x) == convert(number, x->dtype); }

bool is_broadcast_along(Value x, int64_t axis) {
  return x->is<Literal>() || (x->is<View>() && same(x->as<View>()->geometry.strides[axis], 0));
}

/// A literal or a view, cut down to `shape` along axes where it does not vary.
Value before_broadcast(Value x, const Shape& shape) {
  if (const auto number = as_literal(x)) return full(*x->graph, *number, x->dtype, shape);
  const Geometry& window = x->as<View>()->geometry;
  return view(x->operands[0], {shape, window.strides, window.offset});
}

/// The operand that is the exact result, if one is.
Value neutral(Op op, const std::vector<Value>& operands) {
  const Value a = operands.front();
  const Value b = operands.back();
  switch (op) {
    case Op::Mul: return is_literal(b, 1) ? a : is_literal(a, 1) ? b : Value();
    case Op::Div: return is_literal(b, 1) ? a : Value();
    case Op::Add:
    case Op::Sub: return !is_float(a->dtype) && is_literal(b, 0) ? a : Value();
    case Op::Select: return is_literal(a, 1) ? operands[1] : is_literal(a, 0) ? b : Value();
    default: return {};
  }
}

/// Along an axis where no operand varies, the work is done once and the result is broadcast.
Value elementwise(Op op, DType dtype, std::vector<Value> operands) {
  Graph& graph = *operands.front()->graph;
  const Shape shape = operands.front()->shape;
  if (is_empty(shape)) return full(graph, int64_t{0}, dtype, shape);

  Shape varying = shape;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::all_of(operands, [&](Value x) { return is_broadcast_along(x, axis); })) {
      varying[axis] = 1;
    }
  }
  if (!same(varying, shape)) {
    for (Value& operand : operands) operand = before_broadcast(operand, varying);
  }
  return expand(graph.add(Elementwise{op}, dtype, varying, std::move(operands)), shape);
}

}  // namespace

Value full(Graph& graph, Scalar value, DType dtype, Shape shape) {
  if (is_half(dtype) && !is_empty(shape)) {
    const Value wide = full(graph, value, DType::Float32);
    return expand(graph.add(Elementwise{Op::Cast}, dtype, {}, {wide}), shape);
  }
  return graph.add(Literal{convert(value, dtype)}, dtype, std::move(shape), {});
}

Value literal_like(Value like, Scalar value) { return full(*like->graph, value, like->dtype); }

std::optional<Scalar> as_literal(Value x) {
  const auto* literal = x->as<Literal>();
  return literal != nullptr ? std::optional(literal->value) : std::nullopt;
}

Value apply(Op op, std::vector<Value> operands) {
  Shape shape = operands.front()->shape;
  for (const Value operand : operands) {
    if (!same(operand->shape, shape)) shape = broadcast_shapes(shape, operand->shape);
  }
  for (Value& operand : operands) operand = expand(operand, shape);
  if (const Value same = neutral(op, operands)) return same;

  const DType dtype = is_comparison(op) ? DType::Bool : operands.back()->dtype;
  return elementwise(op, dtype, std::move(operands));
}

Value cast(Value x, DType dtype) {
  if (x->dtype == dtype) return x;
  // Which integer a float out of range becomes is the CPU's choice, so that cast is left to it.
  const bool truncates = is_float(x->dtype) && !is_float(dtype) && dtype != DType::Bool;
  if (const auto number = as_literal(x); number && !truncates) {
    return full(*x->graph, *number, dtype, x->shape);
  }
  const bool widened_half = x->is(Op::Cast) && x->dtype == DType::Float32 && is_half(dtype);
  if (widened_half && x->operands[0]->dtype == dtype) return x->operands[0];
  return elementwise(Op::Cast, dtype, {x});
}

Value convert(Op op, Value x, DType dtype) {
  return op == Op::Cast ? cast(x, dtype) : elementwise(op, dtype, {x});
}

}  // namespace braid::ir
