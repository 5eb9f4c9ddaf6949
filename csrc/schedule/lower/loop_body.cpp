#include "schedule/lower/loop_body.h"

#include <map>
#include <unordered_map>

#include "ir/build.h"
#include "schedule/rewrite/copy_outputs.h"

namespace braid::schedule {
namespace {

using ir::Value;

/// By node id, which is program order.
std::map<int32_t, Value> nodes_of_body(Value loop) {
  std::map<int32_t, Value> found;
  for (std::vector<Value> pending = loop->operands; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (value->loop == ir::kNoLoop || !found.emplace(value->id, value).second) continue;
    pending.insert(pending.end(), value->operands.begin(), value->operands.end());
  }
  return found;
}

class Extractor {
 public:
  LoopBody run(Value loop) && {
    const auto yields = loop->operands.begin() + loop->as<ir::Loop>()->states;
    for (auto state = loop->operands.begin(); state != yields; ++state) inside(*state);
    for (const auto& [id, value] : nodes_of_body(loop)) {
      if (!value->is<ir::State, ir::Element>()) mapped_[id] = rebuild(value);
      ir::merge_origins(body_.origins, value->origins);
    }
    for (auto yield = yields; yield != loop->operands.end(); ++yield) {
      graph_.add_output(inside(*yield));
    }
    body_.graph = copy_outputs(graph_);
    return std::move(body_);
  }

 private:
  /// Views and leaves are made again within the body, so that a broadcast or a literal stays one.
  Value inside(Value value) {
    if (const auto known = mapped_.find(value->id); known != mapped_.end()) return known->second;
    const bool is_free = value->is<ir::View, ir::Weight, ir::Literal, ir::Number, ir::Iota>();
    const Value result = is_free ? rebuild(value) : add_input(value);
    return mapped_[value->id] = result;
  }

  Value add_input(Value value) {
    const int64_t slot = std::ssize(body_.inputs);
    body_.inputs.push_back(value);
    return ir::reshape(ir::input(graph_, slot, value->dtype, value->numel()), value->shape);
  }

  Value rebuild(Value value) {
    std::vector<Value> operands;
    operands.reserve(value->operands.size());
    for (const Value operand : value->operands) operands.push_back(inside(operand));
    graph_.set_origins(value->origins);
    if (const auto* view = value->as<ir::View>()) return ir::view(operands[0], view->geometry);
    if (is_owned_copy(value)) return ir::owned_copy(operands[0]);
    // Each step must find a base from outside the loop as it was.
    if (value->is<ir::Update, ir::Scatter>() && value->operands[0]->loop == ir::kNoLoop) {
      operands[0] = ir::owned_copy(operands[0]);
    }
    return graph_.add(value->kind, value->dtype, value->shape, std::move(operands));
  }

  ir::Graph graph_;
  LoopBody body_;
  std::unordered_map<int32_t, Value> mapped_;
};

}  // namespace

LoopBody extract_body(Value loop) { return Extractor().run(loop); }

}  // namespace braid::schedule
