#include "schedule/products/absorb_affine.h"

#include "ir/formula.h"
#include "ir/quantization.h"
#include "ir/uses.h"
#include "schedule/products/operands.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {
namespace {

using ir::Op;
using ir::Value;

/// Whether the product has one set of weights, and so has channels worth the name.
bool is_layer(Value product) {
  if (product->is<ir::Convolution>()) return true;
  return product->is<ir::MatMul>() && ir::is_float(product->dtype) &&
         varying_batch_rank(product->operands[1]) == 0;
}

/// `other`, of the shape of `seen`, as one number for each channel of the product that `seen`
/// views.
Value per_channel(Value other, Value seen, Value product) {
  const int64_t channel_axis = product->is<ir::MatMul>() ? product->rank() - 1 : 1;
  ir::Geometry channel{product->shape, ir::Strides(product->rank())};
  channel.strides[channel_axis] = 1;
  const auto coordinate = ir::compose(window_of(seen), channel);
  if (!coordinate) return {};

  ir::Geometry vector{ir::Shape{product->shape[channel_axis]}, ir::Strides(1)};
  for (int64_t axis = 0; axis < other->rank(); ++axis) {
    if (same(other->shape[axis], vector.sizes[0]) && same(coordinate->strides[axis], 1)) {
      vector.strides[0] = ir::contiguous_strides(other->shape)[axis];
    } else if (!same(coordinate->strides[axis], 0) || !is_broadcast_along(other, axis)) {
      return {};
    }
  }
  return ir::view(other, vector);
}

/// Quantised filters keep their integers. Null if their scales cannot take the factors.
Value scaled_filters(Value filters, Value factors) {
  if (!ir::as_quantized(filters)) return filters * factors;
  if (!filters->is<ir::Dequantize>()) return {};
  std::vector<Value> parts = filters->operands;
  if (!same(parts[1]->shape[0], 1) && !same(parts[1]->shape[0], factors->shape[0])) return {};
  parts[1] = ir::cast(parts[1], factors->dtype) * factors;
  return filters->graph->add(filters->kind, filters->dtype, filters->shape, std::move(parts));
}

/// The operands of `product op channels`, as one product; empty if there is no such product.
std::vector<Value> absorbed(Value product, Op op, Value channels) {
  std::vector<Value> operands = product->operands;
  const bool has_bias = operands.size() > 2;
  if (op == Op::Add && !has_bias) return {operands[0], operands[1], channels};
  if (!product->is<ir::Convolution>() || !channels->is_constant ||
      (has_bias && !operands[2]->is_constant))
    return {};
  if (op == Op::Mul) {
    if (!operands[1]->is_constant || operands[1]->dtype != channels->dtype) return {};
    ir::Shape shape(operands[1]->rank(), 1);
    shape[0] = channels->numel();
    operands[1] = scaled_filters(operands[1], ir::reshape(channels, shape));
    if (!operands[1]) return {};
  }
  if (has_bias) operands[2] = ir::apply(op, {operands[2], channels});
  return operands;
}

Value absorb(Rewriter& rewriter, Value old) {
  if (!old->is(Op::Add) && !old->is(Op::Mul)) return {};
  const ir::Uses& uses = rewriter.uses();
  for (const size_t side : {0, 1}) {
    const Value operand = old->operands[side];
    if (uses.sole_user(operand) != old) continue;
    if (operand->is<ir::View>() && uses.sole_user(operand->operands[0]) != operand) continue;

    const Value seen = rewriter[operand];
    const Value product = is_bijective_view(seen) ? seen->operands[0] : seen;
    if (!is_layer(product) || old->operands[1 - side] == operand) continue;
    const Value channels = per_channel(rewriter[old->operands[1 - side]], seen, product);
    // A bias from inside a loop would pull the whole product into it.
    if (!channels || (channels->loop != ir::kNoLoop && channels->loop != product->loop)) continue;
    std::vector<Value> operands = absorbed(product, old->as<ir::Elementwise>()->op, channels);
    if (operands.empty()) continue;

    rewriter.stand_for({old, product});
    const Value whole =
        rewriter.graph().add(product->kind, product->dtype, product->shape, std::move(operands));
    return ir::view(whole, window_of(seen));
  }
  return {};
}

}  // namespace

std::unique_ptr<ir::Graph> absorb_affine(const ir::Graph& graph) {
  return Rewriter::apply(graph, absorb);
}

}  // namespace braid::schedule
