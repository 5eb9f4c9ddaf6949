#include "runtime/gradients/request.h"

namespace braid::runtime {

Subgraph backward_subgraph(const Subgraph& forward) {
  const std::shared_ptr<torch::jit::Graph> graph = forward.graph->copy();
  const Subgraph copy(graph);
  while (graph->inputs().size() < copy.roots.size() + Request::kParts) graph->addInput();

  std::vector<torch::jit::Node*> reads;
  for (const auto& [value, root] : copy.root_of) {
    if (root < copy.input_count) continue;
    auto* attribute = const_cast<torch::jit::Value*>(value);  // The graph is this function's own.
    attribute->replaceAllUsesWith(graph->inputs()[root]->setType(attribute->type()));
    reads.push_back(attribute->node());
  }
  for (torch::jit::Node* read : reads) read->destroy();

  Subgraph backward(graph);
  std::ranges::copy(forward.roots, backward.roots.begin());
  backward.is_backward = true;
  return backward;
}

}  // namespace braid::runtime
