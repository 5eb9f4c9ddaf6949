#pragma once

#include <vector>

#include "ir/graph.h"

namespace braid::ir {

/// Builds a loop. The body is written once, with the ordinary constructors:
///
///     LoopBuilder loop(graph, steps);
///     const Value sum = loop.state(zero);
///     const Value next = sum + loop.element(terms);
///     loop.finish({next});
///     const Value total = loop.last(next);
class LoopBuilder {
 public:
  /// Throws Unsupported if there are no steps.
  LoopBuilder(Graph& graph, const Size& steps);

  Value state(Value initial);
  /// The sequence's first axis has an entry for each step.
  Value element(Value sequence);

  /// Takes the next value of each state, in the order they were made, and any other values of the
  /// body that are wanted afterwards.
  void finish(const std::vector<Value>& next_states, const std::vector<Value>& others = {});

  // These take one of the values that `finish` was given.
  Value last(Value yield) const { return yielded(yield, /*stacked=*/false); }
  Value stacked(Value yield) const { return yielded(yield, /*stacked=*/true); }

 private:
  Value yielded(Value yield, bool stacked) const;

  Graph& graph_;
  LoopId id_;
  Size steps_;
  std::vector<Value> states_;
  std::vector<Value> yields_;
  Value loop_;
};

}  // namespace braid::ir
