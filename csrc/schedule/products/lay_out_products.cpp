#include "schedule/products/lay_out_products.h"

#include <optional>

#include "schedule/products/error_exposure.h"
#include "schedule/products/lay_out_convolution.h"
#include "schedule/products/lay_out_matmul.h"
#include "schedule/products/lay_out_quantized.h"
#include "schedule/products/operands.h"
#include "schedule/products/transposed_convolution.h"

namespace braid::schedule {

using ir::Value;

namespace {

/// An output that keeps the pixels innermost wants the channels first.
Channels wanted_of(Value convolution, const ir::Uses& uses) {
  for (Value value = convolution; !uses.escapes(value);) {
    value = uses.sole_user(value);
    if (!value || !value->is<ir::Elementwise, ir::View, ir::Copy>() || value->rank() == 0 ||
        !same(window_of(value).strides.back(), 1))
      return Channels::Anywhere;
  }
  return Channels::First;
}

}  // namespace

std::unique_ptr<ir::Graph> lay_out_products(const ir::Graph& graph, const Config& config) {
  std::optional<std::vector<bool>> averaged;  // few graphs need it, and it may add guards
  return Rewriter::apply(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (!old->is<ir::MatMul, ir::Convolution>()) return {};
    const std::vector<Value> operands = rewriter.operands(old);
    const Value bias = operands.size() > 2 ? operands[2] : Value();
    const ProductBuilder builder(rewriter, old, config);
    if (old->is<ir::MatMul>()) {
      const Value result = lay_out_quantized_matmul(builder, operands[0], operands[1], bias);
      return result ? result : lay_out_matmul(builder, operands[0], operands[1], bias);
    }

    const auto is_averaged = [&]() -> bool {
      if (!averaged) averaged = find_averaged_images(graph);
      return (*averaged)[old->id];
    };
    const auto convolve = [&](const Convolving& convolving) {
      const Value quantized = lay_out_quantized_convolution(builder, convolving);
      return quantized ? quantized : lay_out_convolution(builder, convolving, is_averaged);
    };
    const Convolving whole{.x = operands[0],
                           .w = operands[1],
                           .bias = bias,
                           .window = old->as<ir::Convolution>()->window,
                           .result = old->shape,
                           .wanted = wanted_of(old, rewriter.uses())};
    return whole.window.transposed ? convolve_transposed(whole, convolve) : convolve(whole);
  });
}

}  // namespace braid::schedule
