#include "schedule/rewrite/constants.h"

#include <algorithm>

#include "ir/build.h"
#include "schedule/lower/choose_stages.h"
#include "schedule/rewrite/rewriter.h"

namespace braid::schedule {
namespace {

using ir::Value;

// Any other constant is held beside the weights that it comes from, so a large one is computed on
// every call instead.
constexpr int64_t kMaxKeptElements = int64_t{1} << 16;

bool is_weight_in_place(Value value) {
  if (const auto* view = value->as<ir::View>(); view != nullptr && view->geometry.is_contiguous()) {
    value = value->operands[0];
  }
  return value->is<ir::Weight>();
}

/// Whether a product reads the value, directly or through views, as its right operand or bias.
bool is_packed_operand(Value value, const ir::Uses& uses) {
  return std::ranges::any_of(uses.users(value), [&](Value user) {
    return user->is<ir::Product>() ? ir::operand_of(user, ir::Product::Role::A) != value
                                   : user->is<ir::View>() && is_packed_operand(user, uses);
  });
}

}  // namespace

std::vector<Value> choose_constants(const ir::Graph& graph) {
  const ir::Uses uses(graph);
  const Stages stages = choose_stages(graph, uses);
  std::vector<bool> needed_each_call(graph.nodes().size());
  std::vector<Value> constants;
  for (auto it = uses.live().rbegin(); it != uses.live().rend(); ++it) {
    const Value value = *it;
    if (value->is_constant && !needed_each_call[value->id]) continue;
    const bool is_free_copy = value->is<ir::Copy>() && is_weight_in_place(value->operands[0]);
    if (value->is_constant && stages.is_stage[value->id] && !is_free_copy &&
        (value->numel().fixed() <= kMaxKeptElements || is_packed_operand(value, uses))) {
      constants.push_back(value);
      continue;
    }
    for (const Value operand : value->operands) needed_each_call[operand->id] = true;
  }
  std::ranges::reverse(constants);
  return constants;
}

std::unique_ptr<ir::Graph> extract_constants(const ir::Graph& graph,
                                             const std::vector<Value>& constants) {
  std::vector<Value> copies;
  auto result = Rewriter::apply(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (copies.size() == constants.size() || old != constants[copies.size()]) return {};
    const Value value = rewriter.keep(old);
    copies.push_back(ir::owned_copy(value));
    return value;
  });
  result->set_outputs(std::move(copies));
  result->clear_effects();
  return result;
}

std::unique_ptr<ir::Graph> bind_constants(const ir::Graph& graph,
                                          const std::vector<Value>& constants,
                                          const std::vector<const void*>& memory) {
  size_t next = 0;
  return Rewriter::apply(graph, [&](Rewriter& rewriter, Value old) -> Value {
    if (next == constants.size() || old != constants[next]) return {};
    return ir::reshape(
        ir::weight(rewriter.graph(), memory[next++], old->dtype, old->numel().fixed()), old->shape);
  });
}

}  // namespace braid::schedule
