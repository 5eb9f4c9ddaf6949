#include "fuser/group_node.h"

#include <map>

#include <ATen/ops/from_blob.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "fuser/glow/glow.h"
#include "fuser/saving/saved_form.h"

namespace braid::fuser {
namespace {

using torch::jit::Stack;

Symbol group_kind(bool glow) {
  static const Symbol braid_kind = Symbol::fromQualString("braid::FusionGroup");
  static const Symbol glow_kind = Symbol::fromQualString("glow::FusionGroup");
  return glow ? glow_kind : braid_kind;
}

Symbol shared_attribute() {
  static const Symbol name = Symbol::attr("shared");
  return name;
}

// The saved input is (program, weights, []). The empty list's element type is the node's result
// type: that is how a call in the saved source gets one.
constexpr const char* kSaveableSchema = "::FusionGroup.saved((Tensor, w, t[]) saved, ...) -> t";

Value* insert_saved_input(Node* node, const SharedGroup& group) {
  const SavedForm saved = encode(*group.subgraph(), group.options());
  const std::vector<TypePtr> results =
      c10::fmap(node->outputs(), [](Value* output) { return c10::unshapedType(output->type()); });
  TypePtr result = c10::NoneType::get();
  if (!results.empty()) result = results.size() == 1 ? results[0] : c10::TupleType::create(results);

  const IValue value = c10::ivalue::Tuple::create(
      saved.program,
      c10::ivalue::Tuple::create(std::vector<IValue>(saved.weights.begin(), saved.weights.end())),
      c10::impl::GenericList(result));
  Node* constant = node->owningGraph()->create(prim::Constant)->ival_(attr::value, value);
  return constant->insertBefore(node)->output()->setType(c10::unshapedType(value.type()));
}

SavedForm saved_form_in(const IValue& input) {
  const auto& parts = input.toTupleRef().elements();
  const auto is_tensor = [](const IValue& value) { return value.isTensor(); };
  TORCH_CHECK(
      parts[1].isTuple() && std::ranges::all_of(parts[1].toTupleRef().elements(), is_tensor),
      "This Braid model is damaged: its weights are not tensors");
  SavedForm saved{parts[0].toTensor()};
  for (const IValue& weight : parts[1].toTupleRef().elements()) {
    saved.weights.push_back(weight.toTensor());
  }
  return saved;
}

/// The store that a prim::Load reads. Loading asks for a node's operation while its graph still has
/// variables, which lets a damaged file fail there and then.
const Node* store_for(const Node* load) {
  for (const Node* node = load; node != nullptr;) {
    if (node->kind() == prim::Store && node->s(attr::name) == load->s(attr::name)) return node;
    node = node->kind() == prim::Param || node->prev()->kind() == prim::Return
               ? node->owningBlock()->owningNode()
               : node->prev();
  }
  return nullptr;
}

/// The value of a tuple of constants, as loading spells it. Its list is always empty.
IValue literal(const Value* value) {
  const Node* node = value->node();
  if (is_profile(node)) return literal(node->input());
  if (node->kind() == prim::Load) {
    const Node* store = store_for(node);
    return store != nullptr ? literal(store->input()) : IValue();
  }
  if (node->kind() == prim::TupleConstruct) {
    return c10::ivalue::Tuple::create(c10::fmap(node->inputs(), literal));
  }
  return torch::jit::toIValue(value).value_or(IValue());
}

/// The executor makes several operations of one loaded node, and they share one group.
GroupPtr load_group(const SavedForm& saved) {
  struct Loaded : SharedGroup {
    Loaded(SavedForm saved, const Decoded& decoded)
        : SharedGroup(decoded.subgraph, decoded.options), form(std::move(saved)) {}
    SavedForm form;  ///< held so that no other tensor takes an address in the key
  };
  static std::mutex mutex;
  static std::map<std::vector<const void*>, std::weak_ptr<Loaded>> groups;

  std::vector<const void*> key{saved.program.unsafeGetTensorImpl()};
  for (const at::Tensor& weight : saved.weights) key.push_back(weight.unsafeGetTensorImpl());
  const std::lock_guard lock(mutex);
  if (const auto found = groups.find(key); found != groups.end()) {
    if (auto group = found->second.lock()) return group;
  }
  std::erase_if(groups, [](const auto& entry) { return entry.second.expired(); });
  auto group = std::make_shared<Loaded>(saved, decode(saved));
  groups[std::move(key)] = group;
  return group;
}

// A tensor with a deleter is the one kind of attribute that can own a C++ object and still prints
// the same on every run.
at::Tensor make_handle(GroupPtr group) {
  const auto release = [](void* handle) { delete static_cast<GroupPtr*>(handle); };
  return at::from_blob(new GroupPtr(std::move(group)), {sizeof(GroupPtr)}, release, at::kByte);
}

torch::jit::Operation make_operation(const Node* node) {
  const GroupPtr group = group_of(node);
  runtime::Group* runner = &group->runner();
  const size_t inputs = group->subgraph()->inputs().size();
  const size_t outputs = group->subgraph()->outputs().size();
  const bool has_saved_input = node->inputs().size() > inputs;
  const bool packs = node->outputs().size() != outputs;
  return [group, runner, outputs, has_saved_input, packs](Stack& stack) {
    group->compares() ? run_and_compare(*group, stack) : runner->run(stack);
    if (has_saved_input) stack.erase(stack.end() - 1 - static_cast<int64_t>(outputs));
    if (!packs) return;
    IValue packed;
    if (outputs > 0) packed = c10::ivalue::Tuple::create(torch::jit::pop(stack, outputs));
    stack.push_back(std::move(packed));
  };
}

}  // namespace

runtime::Group& SharedGroup::runner() {
  std::call_once(made_, [&] { runner_.emplace(subgraph_, options_); });
  return *runner_;
}

void register_group_operators() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    // A group may write to its inputs and return views of them.
    constexpr auto kAliasing = c10::AliasAnalysisKind::CONSERVATIVE;
    for (const bool glow : {false, true}) {
      const std::string space = group_kind(glow).ns().toUnqualString();
      registerOperator(torch::jit::Operator(space + kSaveableSchema, make_operation, kAliasing));
      registerOperator(torch::jit::Operator(group_kind(glow), make_operation, kAliasing));
    }
  });
}

bool is_group(const Node* node) { return is_one_of(node, {group_kind(false), group_kind(true)}); }

Node* create_group(Graph& graph, const Settings& settings) {
  register_group_operators();
  auto subgraph = std::make_shared<Graph>();
  CompileOptions options{.strict = settings.strict, .winograd = settings.winograd};
  if (settings.glow.half_precision) {
    options.rounding = settings.glow.clip_half ? Rounding::SaturatedFloat16 : Rounding::Float16;
  }
  return graph.create(group_kind(settings.glow.groups), 0)
      ->g_(attr::Subgraph, subgraph)
      ->t_(shared_attribute(),
           make_handle(std::make_shared<SharedGroup>(subgraph, options, settings.glow.compare)));
}

GroupPtr group_of(const Node* node) {
  if (node->hasAttribute(shared_attribute())) {
    return *static_cast<const GroupPtr*>(node->t(shared_attribute()).const_data_ptr());
  }
  const IValue saved = node->inputs().empty() ? IValue() : literal(node->input(0));
  TORCH_CHECK(saved.isTuple() && saved.toTupleRef().size() == 3 &&
                  saved.toTupleRef().elements()[0].isTensor(),
              "This Braid model is damaged: a group has no program");
  GroupPtr group = load_group(saved_form_in(saved));
  check_signature(*group->subgraph(), node->inputs().slice(1), node->outputs());
  return group;
}

void make_groups_saveable(Graph& graph) {
  FlatMap<Node*, Value*> saved;
  walk(graph.block(), [&](Node* node) {
    if (!is_group(node)) return;
    const GroupPtr group = group_of(node);
    if (node->inputs().size() == group->subgraph()->inputs().size())
      saved[node] = insert_saved_input(node, *group);
  });
  prepend_inputs(saved);
}

}  // namespace braid::fuser
