#include "runtime/subgraph.h"

#include <map>
#include <unordered_set>

#include <torch/csrc/jit/ir/constants.h>

#include "runtime/nodes.h"

namespace braid::runtime {
namespace {

using torch::jit::Block;
using torch::jit::Value;

void collect_nodes(const Block* block, std::vector<const Node*>& nodes,
                   std::vector<const Node*>& constants) {
  for (const Node* node : block->nodes()) {
    (node->kind() == c10::prim::Constant ? constants : nodes).push_back(node);
    for (const Block* inner : node->blocks()) collect_nodes(inner, nodes, constants);
  }
}

void add_attribute_roots(Subgraph& subgraph, const std::vector<const Node*>& nodes) {
  std::map<std::pair<size_t, size_t>, size_t> known;
  for (const Node* node : nodes) {
    if (node->kind() != c10::prim::GetAttr) continue;
    const auto owner = subgraph.root_of.find(node->input());
    const auto type = node->input()->type()->cast<c10::ClassType>();
    if (owner == subgraph.root_of.end() || !type) continue;
    const size_t slot = type->getAttributeSlot(node->s(c10::attr::name));
    const auto [place, is_new] = known.try_emplace({owner->second, slot}, subgraph.roots.size());
    if (is_new)
      subgraph.roots.push_back({owner->second, slot, {.is_held = true}, node->s(c10::attr::name)});
    subgraph.root_of.emplace(node->output(), place->second);
  }
}

/// The tensors from which the graph computes one whose element it reads. The walk back ends at a
/// size, since that needs no tensor's data.
std::unordered_set<const Value*> find_tensors_that_feed_reads(
    const Subgraph& subgraph, const std::vector<const Node*>& nodes) {
  std::vector<const Value*> pending;
  for (const Node* node : nodes)
    if (is_read(node)) pending.push_back(node->input(0));

  std::unordered_set<const Value*> seen;
  while (!pending.empty()) {
    const Value* value = pending.back();
    pending.pop_back();
    if (!value->type()->cast<c10::TensorType>() || !seen.insert(value).second) continue;
    if (subgraph.root_of.contains(value)) continue;
    const Node* maker = value->node();
    if (maker->kind() == c10::prim::Param) maker = maker->owningBlock()->owningNode();
    pending.insert(pending.end(), maker->inputs().begin(), maker->inputs().end());
    for (const Block* block : maker->blocks())
      pending.insert(pending.end(), block->outputs().begin(), block->outputs().end());
  }
  return seen;
}

std::vector<Subgraph::Weight> find_weights(const std::vector<const Node*>& constants,
                                           const std::unordered_set<const Value*>& feed_reads) {
  std::vector<Subgraph::Weight> weights;
  std::unordered_map<const c10::TensorImpl*, size_t> places;
  for (const Node* node : constants) {
    const std::optional<c10::IValue> constant = torch::jit::toIValue(node->output());
    if (!constant || !(constant->isTensor() || constant->isList() || constant->isTuple())) continue;
    constant->visit([&](const c10::IValue& part) {
      if (!part.isTensor()) return part.isObject();  // No plan looks inside an object.
      const auto [place, is_new] = places.try_emplace(part.unsafeToTensorImpl(), weights.size());
      if (is_new) weights.push_back({part});
      weights[place->second].use.feeds_read |= feed_reads.contains(node->output());
      return true;
    });
  }
  return weights;
}

/// "add" for aten::add_, "convolution" for aten::_convolution.
std::string short_name(const Node* node) {
  const std::string name = node->kind().toUnqualString();
  const size_t first = name.find_first_not_of('_');
  return name.substr(first, name.find_last_not_of('_') + 1 - first);
}

}  // namespace

Subgraph::Subgraph(std::shared_ptr<torch::jit::Graph> source)
    : graph(std::move(source)), input_count(graph->inputs().size()), roots(input_count) {
  for (const Value* input : graph->inputs()) {
    root_of.emplace(input, input->offset());
    roots[input->offset()].name = name_of(input);
  }

  std::vector<const Node*> nodes;
  std::vector<const Node*> constants;
  collect_nodes(graph->block(), nodes, constants);
  op_count = std::ssize(nodes);
  has_loops = std::ranges::count(nodes, c10::prim::Loop, &Node::kind) > 0;
  takes_gradients = std::ranges::count(nodes, c10::aten::grad, &Node::kind) > 0;
  add_attribute_roots(*this, nodes);
  const std::unordered_set<const Value*> feed_reads = find_tensors_that_feed_reads(*this, nodes);
  for (const auto& [value, root] : root_of)
    roots[root].use.feeds_read |= feed_reads.contains(value);
  weights = find_weights(constants, feed_reads);
  for (const Node* node : nodes) {
    if (overload_of(node) == nullptr) continue;
    origin_of.emplace(node, origins.size());
    origins.push_back(node);
    origin_names.push_back(short_name(node));
  }
}

}  // namespace braid::runtime
