#include "ir/graph.h"

#include <algorithm>

#include "ir/verify.h"

namespace braid::ir {
namespace {

Fingerprint fingerprint_of(const Node& node) {
  Fingerprint key;
  key.add(node.kind, node.dtype, node.shape);
  for (const Value operand : node.operands) key.add(operand->fingerprint);
  return key;
}

bool is_constant(const Node& node) {
  if (node.is<Input, Number, Update, Scatter, State, Element, Loop>() ||
      is_owned_copy(Value(&node)))
    return false;
  if (!ir::is_constant(node.shape)) return false;
  if (const auto* view = node.as<View>()) {
    const Geometry& window = view->geometry;
    if (!window.offset.is_constant() || !ir::is_constant(window.strides)) return false;
  }
  return std::ranges::all_of(node.operands, [](Value operand) { return operand->is_constant; });
}

bool needs_gradient(const Node& node) {
  if (const auto* tracked = node.as<Tracked>();
      tracked && node.graph->rule_of(*tracked).is_variable)
    return true;
  return (is_float(node.dtype) || node.is<Loop>()) &&
         std::ranges::any_of(differentiated_inputs(node), &Node::needs_gradient);
}

LoopId loop_of(const Node& node) {
  if (const auto* state = node.as<State>()) return state->loop;
  if (const auto* element = node.as<Element>()) return element->loop;
  LoopId loop = kNoLoop;
  for (const Value operand : node.operands) loop = std::max(loop, operand->loop);
  return node.is<Loop>() ? kNoLoop : loop;
}

}  // namespace

void merge_origins(Origins& into, const Origins& more) {
  for (const int32_t origin : more) {
    const auto place = std::ranges::lower_bound(into, origin);
    if (place == into.end() || *place != origin) into.insert(place, origin);
  }
}

const std::vector<Value>& differentiated_inputs(const Node& node) {
  const auto* tracked = node.as<Tracked>();
  return tracked != nullptr ? node.graph->rule_of(*tracked).inputs : node.operands;
}

bool is_owned_copy(Value value) { return value->is<Copy>() && value->as<Copy>()->owner != 0; }

bool is_bijective_view(Value value) {
  const auto* view = value->as<View>();
  return view != nullptr && same(value->numel(), value->operands[0]->numel()) &&
         view->geometry.is_dense();
}

Value operand_of(Value product, Product::Role role) {
  const std::vector<Product::Role>& roles = product->as<Product>()->roles;
  const auto found = std::ranges::find(roles, role);
  return found != roles.end() ? product->operands[found - roles.begin()] : Value();
}

Value Graph::add(Kind kind, DType dtype, Shape shape, std::vector<Value> operands) {
  Node node{this,
            static_cast<int32_t>(nodes_.size()),
            std::move(kind),
            dtype,
            std::move(shape),
            std::move(operands)};
  node.fingerprint = fingerprint_of(node);

  Node*& known = known_[node.fingerprint];
  if (known == nullptr) {
    node.count = numel(node.shape);
    node.loop = loop_of(node);
    verify(node);
    node.is_constant = is_constant(node);
    node.needs_gradient = needs_gradient(node);
    known = &nodes_.emplace_back(std::move(node));
  }
  if (!known->is<Input, Weight, Literal, Number, Iota, View, State, Element, Yielded, Tracked>())
    merge_origins(known->origins, origins_);
  return Value(known);
}

Value Graph::track(Value source, GradientRule rule) {
  rules_.push_back(std::move(rule));
  return add(Tracked{std::ssize(rules_) - 1}, source->dtype, source->shape, {source});
}

}  // namespace braid::ir
