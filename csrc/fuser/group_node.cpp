#include "fuser/group_node.h"

#include <ATen/ops/from_blob.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "fuser/division/divide.h"
#include "fuser/saving/saved_input.h"
#include "support/error.h"

namespace braid::fuser {
namespace {

using torch::jit::Stack;

Symbol shared_attribute() {
  static const Symbol name = Symbol::attr("shared");
  return name;
}

// A tensor with a deleter is the one kind of attribute that can own a C++ object and still prints
// the same on every run.
at::Tensor make_handle(GroupPtr group) {
  const auto release = [](void* handle) { delete static_cast<GroupPtr*>(handle); };
  return at::from_blob(new GroupPtr(std::move(group)), {sizeof(GroupPtr)}, release, at::kByte);
}

torch::jit::Operation make_operation(const Node* node) {
  const GroupPtr group = group_of(node);
  const size_t inputs = group->subgraph()->inputs().size();
  const size_t outputs = group->subgraph()->outputs().size();
  const bool has_saved_input = node->inputs().size() > inputs;
  const bool packs = node->outputs().size() != outputs;
  return [group, outputs, has_saved_input, packs](Stack& stack) {
    group->hook() != nullptr ? group->hook()(*group, stack) : group->run(stack);
    if (has_saved_input) stack.erase(stack.end() - 1 - static_cast<int64_t>(outputs));
    if (!packs) return;
    IValue packed;
    if (outputs > 0) packed = c10::ivalue::Tuple::create(torch::jit::pop(stack, outputs));
    stack.push_back(std::move(packed));
  };
}

Symbol register_operators(const std::string& kind) {
  // A group may write to its inputs and return views of them.
  constexpr auto kAliasing = c10::AliasAnalysisKind::CONSERVATIVE;
  const Symbol symbol = Symbol::fromQualString(kind);
  registerOperator(
      torch::jit::Operator(kind + std::string(kSavedSchema), make_operation, kAliasing));
  registerOperator(torch::jit::Operator(symbol, make_operation, kAliasing));
  return symbol;
}

std::vector<Symbol>& group_kinds() {
  static auto* const kinds = new std::vector{register_operators(GroupPolicy().kind)};
  return *kinds;
}

bool is_group_kind(Symbol kind) { return std::ranges::count(group_kinds(), kind) != 0; }

}  // namespace

runtime::Group& SharedGroup::runner() {
  std::call_once(made_, [&] { runner_.emplace(subgraph_, options_, divide); });
  return *runner_;
}

void SharedGroup::join_watch_of(Graph& graph) {
  std::call_once(joined_, [&] { watch_ = IdleWatch::join(graph); });
}

void SharedGroup::run(torch::jit::Stack& stack) {
  watch_ && !watch_->is_over() ? watch_->run(runner(), stack) : runner().run(stack);
}

void register_group_kind(const std::string& kind) {
  if (is_group_kind(Symbol::fromQualString(kind))) return;
  group_kinds().push_back(register_operators(kind));
}

bool is_group(const Node* node) { return is_group_kind(node->kind()); }

std::vector<Node*> groups_in(Graph& graph) {
  std::vector<Node*> groups;
  walk(graph.block(), [&](Node* node) {
    if (is_group(node)) groups.push_back(node);
    if (Graph* body = closed_body(node)) std::ranges::copy(groups_in(*body), back_inserter(groups));
  });
  return groups;
}

Node* create_group(Graph& graph, const Settings& settings) {
  const Symbol kind = Symbol::fromQualString(settings.policy.kind);
  invariant(is_group_kind(kind), "a group's kind is registered");
  auto subgraph = std::make_shared<Graph>();
  auto group =
      std::make_shared<SharedGroup>(subgraph, settings.compile_options(), settings.hooks.call);
  return graph.create(kind, 0)
      ->g_(attr::Subgraph, subgraph)
      ->t_(shared_attribute(), make_handle(std::move(group)));
}

GroupPtr group_of(const Node* node) {
  if (node->hasAttribute(shared_attribute())) {
    return *static_cast<const GroupPtr*>(node->t(shared_attribute()).const_data_ptr());
  }
  return load_group(node);
}

}  // namespace braid::fuser
