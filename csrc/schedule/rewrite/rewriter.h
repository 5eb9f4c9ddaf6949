#pragma once

#include <functional>
#include <memory>

#include "ir/uses.h"

namespace braid::schedule {

/// Copies the live part of a graph, in order, letting a rule replace each node on the way.
class Rewriter {
 public:
  /// Returns what stands for a node of the old graph, or null to keep it. Nodes that the rule adds
  /// have the old node's origins unless it says otherwise.
  using Rule = std::function<ir::Value(Rewriter&, ir::Value old)>;

  static std::unique_ptr<ir::Graph> apply(const ir::Graph& graph, const Rule& rule);

  /// The new value for an old one. One that has not been reached yet is copied now, as it is.
  ir::Value operator[](ir::Value old);
  std::vector<ir::Value> operands(ir::Value old);
  /// The old node, on new operands.
  ir::Value keep(ir::Value old);
  /// Settles what a node that lies ahead becomes.
  void replace(ir::Value old, ir::Value replacement) { mapped_[old->id] = replacement; }
  /// Nodes added from now on stand for all of these.
  void stand_for(const std::vector<ir::Value>& values);

  /// Of the old graph.
  const ir::Uses& uses() const { return uses_; }
  ir::Graph& graph() { return *graph_; }

 private:
  explicit Rewriter(const ir::Graph& graph);

  ir::Uses uses_;
  std::unique_ptr<ir::Graph> graph_;
  std::vector<ir::Value> mapped_;
};

}  // namespace braid::schedule
