#include "schedule/products/lay_out_products.h"

#include <optional>

#include "schedule/products/error_exposure.h"
#include "schedule/products/lay_out_convolution.h"
#include "schedule/products/lay_out_matmul.h"
#include "schedule/products/lay_out_quantized.h"
#include "schedule/products/transposed_convolution.h"

namespace braid::schedule {

using ir::Value;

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
    const auto convolve = [&](Value x, Value w, const ir::Window& window, const ir::Shape& result) {
      const Convolving convolving{x, w, bias, window, result};
      const Value quantized = lay_out_quantized_convolution(builder, convolving);
      return quantized ? quantized : lay_out_convolution(builder, convolving, is_averaged);
    };
    const ir::Window& window = old->as<ir::Convolution>()->window;
    return window.transposed
               ? convolve_transposed(operands[0], operands[1], window, old->shape, convolve)
               : convolve(operands[0], operands[1], window, old->shape);
  });
}

}  // namespace braid::schedule
