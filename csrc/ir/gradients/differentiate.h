#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"
#include "support/error.h"

namespace braid::ir {

/// A node has no compiled gradient. The graph's present origins are those of that node.
class NoGradient : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

/// A value, and the gradient that is given for it.
struct Seed {
  Value value;
  Value gradient;
};

/// Reverse-mode differentiation. It appends the gradient of each target to the graph, in ordinary
/// nodes that can be differentiated again. A target that no seed depends on gets null. No gradient
/// flows on through a value in `stops`.
///
/// The new nodes have the origins of those that they differentiate.
std::vector<Value> differentiate(std::span<const Seed> seeds, std::span<const Value> targets,
                                 std::span<const Value> stops = {});

/// A batch of matrices as one matrix.
Value all_rows(Value batch);

/// The values that gradients flow through from `results`, last first. Those in `stops` are among
/// them, but are not looked behind.
std::vector<Value> upstream_of(std::span<const Value> results, std::span<const Value> stops = {});

}  // namespace braid::ir
