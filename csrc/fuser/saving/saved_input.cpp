#include "fuser/saving/saved_input.h"

#include <map>

#include <torch/csrc/jit/ir/constants.h>

#include "fuser/saving/saved_form.h"
#include "fuser/use_lists.h"

namespace braid::fuser {
namespace {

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
GroupPtr decode_once(const SavedForm& saved) {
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

}  // namespace

void make_groups_saveable(Graph& graph) {
  FlatMap<Node*, Value*> saved;
  walk(graph.block(), [&](Node* node) {
    if (Graph* body = closed_body(node)) make_groups_saveable(*body);
    if (!is_group(node)) return;
    const GroupPtr group = group_of(node);
    if (node->inputs().size() == group->subgraph()->inputs().size())
      saved[node] = insert_saved_input(node, *group);
  });
  prepend_inputs(saved);
}

GroupPtr load_group(const Node* node) {
  const IValue saved = node->inputs().empty() ? IValue() : literal(node->input(0));
  TORCH_CHECK(saved.isTuple() && saved.toTupleRef().size() == 3 &&
                  saved.toTupleRef().elements()[0].isTensor(),
              "This Braid model is damaged: a group has no program");
  GroupPtr group = decode_once(saved_form_in(saved));
  check_signature(*group->subgraph(), node->inputs().slice(1), node->outputs());
  group->join_watch_of(*const_cast<Node*>(node)->owningGraph());
  return group;
}

}  // namespace braid::fuser
