#pragma once

#include <vector>

#include "ir/graph.h"

namespace braid::ir {

/// Who uses each value, among the nodes that the graph's outputs and effects need.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// In program order.
  const std::vector<Value>& live() const { return live_; }
  /// Each user once, last first.
  const std::vector<Value>& users(Value value) const { return users_[value->id]; }
  /// An output or an effect.
  bool escapes(Value value) const { return escapes_[value->id]; }
  /// The only user of a value that does not escape, or null.
  Value sole_user(Value value) const {
    return !escapes(value) && users(value).size() == 1 ? users(value).front() : Value();
  }

 private:
  std::vector<Value> live_;
  std::vector<std::vector<Value>> users_;
  std::vector<bool> escapes_;
};

}  // namespace braid::ir
