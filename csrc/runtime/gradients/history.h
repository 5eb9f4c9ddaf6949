#pragma once

#include <array>
#include <cstdint>
#include <vector>

// A call's *boundary* is the tensors in its roots as they arrive, then those in its outputs, then
// those in its roots as it leaves them. A *port* is a place in that list. It names the same tensor
// in the forward plan, in the backward plan and in the original ops.

namespace braid::runtime {

/// An op's origin, how often the walk had lowered it before, and the place of one of its results.
/// Values from within the op have negative places.
using OpResult = std::array<int64_t, 3>;

/// What autograd is told about a call, and what the call keeps for its backward pass.
struct History {
  /// Results that share one autograd node. Its sources are inputs, and results of earlier nodes.
  struct Node {
    std::vector<int64_t> results;  ///< ports
    std::vector<int64_t> sources;  ///< ports
    bool reads_data = true;  ///< and so, like eager's, can run only once unless it is retained
  };

  std::vector<Node> nodes;
  std::vector<OpResult> saved;  ///< the backward pass computes all else again

  // These have a flag for each tensor in the roots.
  std::vector<bool> writes;  ///< the group writes to it
  std::vector<bool> copies;  ///< it is kept as a copy, since it may be overwritten meanwhile
};

}  // namespace braid::runtime
