#pragma once

// Working out what a graph computes from constants alone, ahead of any call.

#include "fuser/graphs.h"

namespace braid::fuser {

class Constants {
 public:
  /// Says whether a node may be run ahead, if its inputs are known.
  using Filter = std::function<bool(const Node*)>;
  /// Gives the value of a node that has no operator to run, such as the read of an attribute.
  using Source = std::function<std::optional<IValue>(const Node*)>;

  explicit Constants(Filter may_run, Source source = {})
      : may_run_(std::move(may_run)), source_(std::move(source)) {}

  /// Nothing if the value depends on the call, or computing it fails.
  std::optional<IValue> operator[](const Value* value);

 private:
  std::optional<torch::jit::Stack> evaluate(const Node* node);

  Filter may_run_;
  Source source_;
  NodeMap<std::optional<torch::jit::Stack>> results_;
};

/// Removes the nodes that `is_pure` accepts, if nothing uses their results.
void remove_unused(Block* block, const Constants::Filter& is_pure);

}  // namespace braid::fuser
