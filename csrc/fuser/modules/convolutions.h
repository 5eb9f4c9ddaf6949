#pragma once

#include "fuser/graphs.h"

namespace braid::fuser {

/// Whether the node is a convolution with one group that is not transposed.
bool is_plain_convolution(const Node* node);

/// The filters of a constant that such a convolution uses. If a batch norm with constant statistics
/// follows it, that is removed, and goes into its bias and into the filters that are returned.
at::Tensor absorb_batch_norm(Node* constant);

}  // namespace braid::fuser
