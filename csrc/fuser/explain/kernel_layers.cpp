#include "fuser/explain/kernel_layers.h"

#include <map>

#include <c10/util/accumulate.h>

#include "fuser/layer_names.h"
#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

/// Products, convolutions and attention are the ops that autocast lowers.
bool multiplies(const ShapedNode& x) {
  return runtime::entry_of(x.node).autocast == ops::Autocast::ToHalf;
}

/// Of two with as many nodes the inner one wins, so a residual sum and a norm go by the norm.
std::string main_layer(const std::vector<ShapedNode>& nodes) {
  std::map<std::string, size_t> counts;
  for (const ShapedNode& x : nodes) ++counts[layer_of(x.node->scope())];
  const auto rank = [](const auto& entry) {
    return std::tuple(!entry.first.empty(), entry.second, entry.first.size());
  };
  return std::ranges::max_element(counts, {}, rank)->first;
}

}  // namespace

void name_kernel_layers(Explanation::Kernel& kernel, std::vector<ShapedNode> nodes) {
  if (nodes.empty()) return;
  if (kernel.cost.flops > 0 && std::ranges::any_of(nodes, multiplies)) {
    // Siblings are of one kind. A product of another kind only has its input prepared here.
    const Symbol kind = std::ranges::find_if(nodes, multiplies)->node->kind();
    std::erase_if(nodes, [&](const ShapedNode& x) { return x.node->kind() != kind; });
    kernel.input_shape = nodes.front().shapes.input;
  } else {
    const std::string layer = main_layer(nodes);
    std::erase_if(nodes, [&](const ShapedNode& x) { return layer_of(x.node->scope()) != layer; });
    const auto size = [](const ShapedNode& x) { return c10::multiply_integers(x.shapes.input); };
    kernel.input_shape = std::ranges::max_element(nodes, {}, size)->shapes.input;
  }
  for (const auto& [node, shapes] : nodes) {
    if (const std::string layer = layer_of(node->scope());
        kernel.layers.empty() || kernel.layers.back() != layer) {
      kernel.layers.push_back(layer);
      kernel.output_shapes.emplace_back();
    }
    kernel.output_shapes.back() = shapes.result;
  }
}

}  // namespace braid::fuser
