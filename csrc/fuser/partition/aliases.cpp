#include "fuser/partition/aliases.h"

#include <numeric>

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/operator.h>

#include "fuser/partition/checks.h"
#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using runtime::entry_of;

constexpr Resource kExternalTensors = 1;
constexpr Resource kExternalContainers = 2;
constexpr Resource kFirstClassResource = 3;

bool is_mutable(const Value* value) {
  return holds_tensors(value->type()) || holds_containers(value->type());
}

/// Whether the node runs code that may keep, or write to, anything that it can reach.
bool is_unknown_code(const Node* node) {
  const ops::Aliasing aliasing = entry_of(node).aliasing;
  if (aliasing == ops::Aliasing::Unknown || node->hasAttribute(attr::Subgraph)) return true;
  const torch::jit::Operator* op = node->maybeOperator();
  return op != nullptr && op->aliasAnalysisKind() == c10::AliasAnalysisKind::CONSERVATIVE &&
         aliasing != ops::Aliasing::OnlyReads && std::ranges::any_of(node->inputs(), is_mutable);
}

bool has_effects(const Node* node) {
  if (is_check_warning(node)) return false;  // nothing need wait for it
  const ops::Entry& entry = entry_of(node);
  if (entry.effect == ops::Effect::AsDeclared)
    return node->hasSideEffects() || node->isNondeterministic();
  return entry.effect != ops::Effect::None && !runtime::always_holds(entry.effect_unless, node);
}

bool hides_an_alias(const Node* node) {
  return entry_of(node).aliasing == ops::Aliasing::Undeclared;
}

bool only_reads(const torch::jit::Use& use) {
  const Node* user = use.user;
  if (user == user->owningGraph()->return_node()) return true;
  const torch::jit::Operator* op = user->maybeOperator();
  return op != nullptr && op->isC10Op() && !hides_an_alias(user) && !is_unknown_code(user) &&
         op->schema().arguments().at(use.offset).alias_info() == nullptr;
}

/// A list or tuple that only carries its elements to their readers, such as the operand of a cat.
/// Its elements keep their own classes.
bool is_bundle(const Node* node) {
  return is_one_of(node, {prim::ListConstruct, prim::TupleConstruct}) &&
         std::ranges::all_of(node->output()->uses(), only_reads);
}

/// Copying, slicing or joining flat lists gives a list of its own, though of the same tensors.
bool gives_new_list(const Node* node) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (schema == nullptr || schema->returns().size() != 1) return false;
  const c10::Argument& result = schema->returns()[0];
  return result.type()->kind() == c10::TypeKind::ListType && result.alias_info() == nullptr &&
         !holds_containers(node->output()->type()->containedType(0));
}

/// Finding an entry of a dict does not look at the data of its tensors.
bool only_looks_up(const Node* node) {
  return is_one_of(node, {aten::__getitem__, aten::__contains__, aten::len, aten::keys}) &&
         node->inputs()[0]->type()->kind() == c10::TypeKind::DictType;
}

bool writes_elements(const c10::AliasInfo& info) {
  return std::ranges::any_of(info.containedTypes(), &c10::AliasInfo::isWrite);
}

}  // namespace

bool gives_new_tensor(const Node* node) {
  const torch::jit::Operator* op = node->maybeOperator();
  return op != nullptr && op->isC10Op() && node->kind().is_aten() && node->outputs().size() == 1 &&
         is_tensor(node->output()) && !op->schema().hasAnyAliasInfo() && !hides_an_alias(node);
}

Aliases::Aliases(Graph& graph) {
  size_t count = 0;
  const auto cover = [&](at::ArrayRef<Value*> values) {
    for (const Value* value : values) count = std::max(count, value->unique() + 1);
  };
  cover(graph.inputs());
  walk(graph.block(), [&](Node* node) {
    cover(node->outputs());
    for (Block* block : node->blocks()) cover(block->inputs());
  });
  parents_.resize(2 * count);
  std::iota(parents_.begin(), parents_.end(), 0);
  traits_.resize(2 * count);

  for (const Value* input : graph.inputs()) mark(input, kExternal);
  walk(graph.block(), [&](Node* node) { analyse(node); });
  for (const Value* output : graph.outputs()) mark(output, kEscapes);
  for (size_t id = 0; id < traits_.size(); ++id) {
    external_written_[id % 2] |= (traits_[id] & kExternal) != 0 && (traits_[id] & kWritten) != 0;
  }
}

void Aliases::analyse(Node* node) {
  if (node->kind() == prim::Constant) return share_storage(node->output());
  if (is_one_of(node, {prim::If, prim::Loop}) || (is_deferred_call(node) && !closed_body(node))) {
    return analyse_control_flow(node);
  }
  if (node->kind() == prim::GetAttr) return mark(node->output(), kExternal);
  if (node->kind() == prim::SetAttr) {
    assigned_attributes_.insert(node->s(attr::name));
    return mark(node->input(1), kExternal | kEscapes);
  }
  if (is_unknown_code(node)) {
    calls_unknown_code_ = true;
    external_written_ = {true, true};
    for (const Value* input : node->inputs()) mark(input, kExternal | kEscapes | kWritten);
    for (const Value* output : node->outputs()) mark(output, kExternal);
    return;
  }
  if (is_bundle(node)) {
    bundles_.insert(node->output());
    return;
  }
  const torch::jit::Operator* op = node->maybeOperator();
  // The interpreter's own ops move elements between containers, and rarely say so.
  if (op == nullptr || !op->isC10Op() || hides_an_alias(node)) merge_all(node);
  if (op != nullptr) analyse_schema(node, op->schema());
}

void Aliases::analyse_control_flow(Node* node) {
  const size_t count = node->outputs().size();
  const auto merge_last = [&](at::ArrayRef<Value*> values) {
    for (size_t i = 0; i < count; ++i) merge(node->output(i), values[values.size() - count + i]);
  };
  for (Block* block : node->blocks()) merge_last(block->outputs());
  if (node->kind() == prim::Loop) {
    merge_last(node->inputs());
    merge_last(node->blocks()[0]->inputs());
  }
}

void Aliases::analyse_schema(Node* node, const c10::FunctionSchema& schema) {
  for (size_t i = 0; i < schema.arguments().size(); ++i) {
    const c10::AliasInfo* info = schema.arguments()[i].alias_info();
    if (info == nullptr) continue;
    const Value* input = node->input(i);
    if (info->isWrite() || writes_elements(*info)) {
      const bool edits = holds_containers(input->type()) && !writes_elements(*info);
      write(node, input, edits ? kContainers : kTensors);
    }
    for (size_t j = 0; j < std::min(schema.returns().size(), node->outputs().size()); ++j) {
      if (schema.returns()[j].alias_info() != nullptr) merge(input, node->output(j));
    }
  }
  const ops::UndeclaredWrites& writes = entry_of(node).writes;
  if (runtime::always_holds(writes.unless, node)) return;
  for (const std::string_view name : writes.arguments)
    write(node, node->namedInput(std::string(name)), kTensors);
}

void Aliases::share_storage(const Value* constant) {
  if (!is_tensor(constant) || !constant->node()->hasAttribute(attr::value)) return;
  const at::Tensor& tensor = constant->node()->t(attr::value);
  if (!tensor.defined() || !tensor.has_storage()) return;
  mark(constant, kConstant);
  const void* storage = tensor.storage().unsafeGetStorageImpl();
  merge(constant, constant_storages_.try_emplace(storage, constant).first->second);
}

bool Aliases::has(const Value* value, Part part) {
  return part == kTensors ? holds_tensors(value->type()) : holds_containers(value->type());
}

void Aliases::merge(const Value* a, const Value* b) {
  for (const Part part : {kTensors, kContainers}) {
    if (!has(a, part) || !has(b, part)) continue;
    const auto [root, child] = std::minmax({class_of(a, part), class_of(b, part)});
    parents_[child] = root;
    traits_[root] |= traits_[child];
  }
}

void Aliases::merge_all(Node* node) {
  for (const Part part : {kTensors, kContainers}) {
    if (part == kContainers && gives_new_list(node)) continue;
    const Value* first = nullptr;
    for (const auto values : {node->inputs(), node->outputs()}) {
      for (const Value* value : values) {
        if (!has(value, part)) continue;
        if (first == nullptr) first = value;
        merge(first, value);
      }
    }
  }
}

void Aliases::mark(const Value* value, uint8_t traits) {
  for (const Part part : {kTensors, kContainers}) {
    if (has(value, part)) traits_[class_of(value, part)] |= traits;
  }
  if (!bundles_.contains(value)) return;
  for (const Value* element : value->node()->inputs()) mark(element, traits);
}

void Aliases::write(const Node* node, const Value* value, Part part) {
  if (!has(value, part)) return;
  traits_[class_of(value, part)] |= kWritten;
  writes_[node].push_back({value, part});
}

size_t Aliases::class_of(const Value* value, Part part) const {
  size_t id = 2 * value->unique() + part;
  while (parents_[id] != id) id = parents_[id] = parents_[parents_[id]];
  return id;
}

bool Aliases::has_trait(const Value* value, Part part, Trait trait) const {
  return (traits_[class_of(value, part)] & trait) != 0;
}

bool Aliases::may_change(const Value* value, Part part) const {
  if (has_trait(value, part, kExternal)) return external_written_[part];
  return has_trait(value, part, kWritten);
}

bool Aliases::is_written(const Value* value) const {
  return has_trait(value, kTensors, kWritten) || has_trait(value, kContainers, kWritten);
}

bool Aliases::may_change(const Value* value) const {
  return may_change(value, kTensors) || may_change(value, kContainers);
}

bool Aliases::is_edited(const Value* value) const { return may_change(value, kContainers); }

bool Aliases::escapes(const Value* value) const {
  return has_trait(value, kTensors, kEscapes) || has_trait(value, kContainers, kEscapes);
}

bool Aliases::changes_state(const Node* node) const {
  if (node->kind() == prim::SetAttr || is_unknown_code(node)) return true;
  const auto found = writes_.find(node);
  return found != writes_.end() && std::ranges::any_of(found->second, [&](const Write& write) {
           return has_trait(write.value, write.part, kExternal) ||
                  has_trait(write.value, write.part, kConstant);
         });
}

bool Aliases::is_fixed_attribute(const Node* node) const {
  if (node->kind() != prim::GetAttr || calls_unknown_code_) return false;
  const Node* owner = node->input()->node();
  return !assigned_attributes_.contains(node->s(attr::name)) &&
         (owner == node->owningGraph()->param_node() || is_fixed_attribute(owner));
}

Resource Aliases::resource(const Value* value, Part part) const {
  if (!has_trait(value, part, kExternal)) return kFirstClassResource + class_of(value, part);
  return part == kTensors ? kExternalTensors : kExternalContainers;
}

void Aliases::add_reads(const Value* value, std::vector<Access>& accesses) const {
  if (bundles_.contains(value)) {
    for (const Value* element : value->node()->inputs()) add_reads(element, accesses);
    return;
  }
  for (const Part part : {kTensors, kContainers}) {
    if (may_change(value, part)) accesses.push_back({resource(value, part), false});
  }
}

std::vector<Access> Aliases::accesses(Node* node) const {
  if (node->kind() == prim::GetAttr) {
    if (is_fixed_attribute(node)) return {};
    return {{kExternalContainers, false}};
  }
  if (node->kind() == prim::SetAttr) return {{kExternalContainers, true}};
  if (is_unknown_code(node)) {
    return {{kEffects, true}, {kExternalTensors, true}, {kExternalContainers, true}};
  }
  if (only_looks_up(node)) {
    if (!is_edited(node->input(0))) return {};
    return {{resource(node->input(0), kContainers), false}};
  }
  std::vector<Access> accesses;
  if (has_effects(node)) accesses.push_back({kEffects, true});
  if (node->kind() == prim::RaiseException) {
    // The caller sees the writes made before it.
    accesses.insert(accesses.end(), {{kExternalTensors, false}, {kExternalContainers, false}});
  }
  for (const Value* input : node->inputs()) add_reads(input, accesses);
  if (const auto found = writes_.find(node); found != writes_.end()) {
    for (const auto& [value, part] : found->second) {
      accesses.push_back({resource(value, part), true});
    }
  }
  return accesses;
}

std::vector<Access> Aliases::all_accesses(Node* node) const {
  std::vector<Access> all;
  walk(node, [&](Node* nested) { std::ranges::copy(accesses(nested), std::back_inserter(all)); });
  return all;
}

std::vector<Access> Aliases::reads(const Value* value) const {
  std::vector<Access> accesses;
  add_reads(value, accesses);
  return accesses;
}

}  // namespace braid::fuser
