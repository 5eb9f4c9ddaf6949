#pragma once

#include "fuser/explain/explain.h"

namespace braid::fuser {

struct ShapedNode {
  Node* node;
  Shapes shapes;
};

/// Fills in a kernel's layers and shapes from its nodes, which are in order. Those of a product
/// stand for it, and not its epilogue. Any other kernel goes to the layer with most of its nodes.
void name_kernel_layers(Explanation::Kernel& kernel, std::vector<ShapedNode> nodes);

}  // namespace braid::fuser
