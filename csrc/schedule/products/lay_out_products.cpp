#include "schedule/products/lay_out_products.h"

#include <algorithm>

#include "schedule/products/lay_out_convolution.h"
#include "schedule/products/lay_out_matmul.h"
#include "schedule/products/transposed_convolution.h"

namespace braid::schedule {
namespace {

using ir::Value;

/// Which values reach the outputs only through a long sum, which averages their rounding errors.
std::vector<bool> find_averaged(const ir::Graph& graph) {
  constexpr int64_t kLongSum = 16;
  const ir::Uses uses(graph);
  std::vector<bool> averaged(graph.nodes().size());
  for (auto it = uses.live().rbegin(); it != uses.live().rend(); ++it) {
    averaged[(*it)->id] =
        !uses.escapes(*it) && std::ranges::all_of(uses.users(*it), [&](Value user) {
          const auto* fold = user->as<ir::Reduce>();
          return averaged[user->id] || (fold != nullptr && fold->op == ir::Op::Add &&
                                        (*it)->numel() >= kLongSum * user->numel());
        });
  }
  return averaged;
}

}  // namespace

std::unique_ptr<ir::Graph> lay_out_products(const ir::Graph& graph, const Config& config) {
  const std::vector<bool> averaged = find_averaged(graph);
  return Rewriter::apply(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (!old->is<ir::MatMul, ir::Convolution>()) return {};
    std::vector<Value> operands = rewriter.operands(old);
    operands.resize(3);  // the bias may be null
    const ProductBuilder builder(rewriter, old, config);
    if (old->is<ir::MatMul>())
      return lay_out_matmul(builder, operands[0], operands[1], operands[2]);

    // F(4x4, 3x3) is less accurate than eager, unless its errors are averaged away.
    const auto convolve = [&](Value x, Value w, const ir::Window& window, const ir::Shape& result) {
      return lay_out_convolution(builder, {x, w, operands[2], window, result},
                                 averaged[old->id] ? 4 : 2);
    };
    const ir::Window& window = old->as<ir::Convolution>()->window;
    return window.transposed
               ? convolve_transposed(operands[0], operands[1], window, old->shape, convolve)
               : convolve(operands[0], operands[1], window, old->shape);
  });
}

}  // namespace braid::schedule
