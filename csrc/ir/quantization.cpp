#include "ir/quantization.h"

#include "ir/build.h"
#include "ir/formula.h"

namespace braid::ir {
namespace {

Value unpacked(Value dequantized) {
  const Value packed = dequantized->operands[0];
  const Packing packing = dequantized->as<Dequantize>()->packing;
  if (packing == Packing::None) return packed;
  Value rows = permute(packed, {0, 2, 1, 3});
  if (packing == Packing::Nibbles) {
    const Value shifts = cast(iota(*packed->graph, {2, 1}) * 4, packed->dtype);
    rows = apply(Op::Shr, unsqueeze(rows, 3), shifts) & 15;
  }
  const Shape& shape = dequantized->shape;
  return slice(reshape(rows, {packed->shape[0] * kSliver, shape[1]}), 0, 0, shape[0]);
}

}  // namespace

Value dequantize(Dequantize kind, const Shape& shape, Value values, Value scales,
                 Value zero_points) {
  Graph& graph = *values->graph;
  if (is_empty(shape)) return full(graph, 0.0, DType::Float32, shape);
  std::vector<Value> operands{values, scales};
  if (zero_points && as_literal(zero_points) != convert(int64_t{0}, zero_points->dtype))
    operands.push_back(zero_points);
  return graph.add(kind, DType::Float32, shape, std::move(operands));
}

Value quantize(Value x, DType dtype) { return convert(Op::Quantize, x, dtype); }

Value spread(Value blocks, const Shape& shape) {
  Shape before;
  Shape after;
  for (int64_t axis = 0; axis < blocks->rank(); ++axis) {
    const Size& count = blocks->shape[axis];
    const bool is_split = !same(count, 1) && !same(count, shape[axis]);
    before.push_back(count);
    after.push_back(is_split ? count : shape[axis]);
    if (!is_split) continue;
    before.emplace_back(1);
    after.push_back(shape[axis] / count.fixed());
  }
  return reshape(expand(reshape(blocks, before), after), shape);
}

Value Quantized::formula() const {
  const auto real = [](Value x) { return cast(x, DType::Float32); };
  return (zero_points ? real(values) - real(zero_points) : real(values)) * real(scales);
}

std::optional<Quantized> as_quantized(Value value) {
  const std::vector<Value>& operands = value->operands;
  if (value->is<Dequantize>()) {
    return Quantized{unpacked(value), spread(operands[1], value->shape),
                     operands.size() > 2 ? spread(operands[2], value->shape) : Value(), value};
  }
  if (value->is(Op::Cast) && compute_type(value->dtype) == DType::Float32) {
    const std::optional<Quantized> parts = as_quantized(operands[0]);
    return parts && parts->kind().lowers_products ? parts : std::nullopt;
  }
  std::optional<Quantized> parts = value->is<View>() ? as_quantized(operands[0]) : std::nullopt;
  if (!parts) return std::nullopt;
  for (Value* part : {&parts->values, &parts->scales, &parts->zero_points})
    if (*part) *part = view(*part, value->as<View>()->geometry);
  return parts;
}

}  // namespace braid::ir
