#include "schedule/rewrite/rewriter.h"

#include "ir/build.h"

namespace braid::schedule {

using ir::Value;

Rewriter::Rewriter(const ir::Graph& graph)
    : uses_(graph), graph_(std::make_unique<ir::Graph>()), mapped_(graph.nodes().size()) {}

std::unique_ptr<ir::Graph> Rewriter::apply(const ir::Graph& graph, const Rule& rule) {
  Rewriter rewriter(graph);
  for (const Value old : rewriter.uses_.live()) {
    if (rewriter.mapped_[old->id]) continue;
    rewriter.graph_->set_origins(old->origins);
    const Value replacement = rule(rewriter, old);
    rewriter.mapped_[old->id] = replacement ? replacement : rewriter.keep(old);
  }
  for (const Value output : graph.outputs()) rewriter.graph_->add_output(rewriter[output]);
  for (const Value effect : graph.effects()) rewriter.graph_->add_effect(rewriter[effect]);
  return std::move(rewriter.graph_);
}

Value Rewriter::operator[](Value old) {
  if (!mapped_[old->id]) mapped_[old->id] = keep(old);
  return mapped_[old->id];
}

std::vector<Value> Rewriter::operands(Value old) {
  std::vector<Value> values;
  values.reserve(old->operands.size());
  for (const Value operand : old->operands) values.push_back((*this)[operand]);
  return values;
}

Value Rewriter::keep(Value old) {
  std::vector<Value> values = operands(old);
  graph_->set_origins(old->origins);
  if (const auto* view = old->as<ir::View>()) return ir::view(values[0], view->geometry);
  if (is_owned_copy(old)) return ir::owned_copy(values[0]);
  return graph_->add(old->kind, old->dtype, old->shape, std::move(values));
}

void Rewriter::stand_for(const std::vector<Value>& values) {
  ir::Origins origins;
  for (const Value value : values) ir::merge_origins(origins, value->origins);
  graph_->set_origins(std::move(origins));
}

}  // namespace braid::schedule
