#include "runtime/nodes.h"

#include <algorithm>
#include <unordered_map>

#include <torch/csrc/jit/ir/constants.h>

#include "runtime/out_forms.h"

namespace braid::runtime {
namespace {

using ops::Host;

bool mentions(const c10::TypePtr& type, c10::TypeKind kind) {
  return type->kind() == kind ||
         std::ranges::any_of(type->containedTypes(),
                             [&](const auto& inner) { return mentions(inner, kind); });
}

bool mentions(const c10::FunctionSchema& schema, c10::TypeKind kind) {
  const auto does = [&](const c10::Argument& argument) { return mentions(argument.type(), kind); };
  return std::ranges::any_of(schema.arguments(), does) ||
         std::ranges::any_of(schema.returns(), does);
}

}  // namespace

std::string key_of(const c10::FunctionSchema& schema) {
  return schema.overload_name().empty() ? schema.name()
                                        : schema.name() + "." + schema.overload_name();
}

const ops::Entry& entry_of(c10::Symbol kind) {
  // Never destroyed, like the table itself.
  static const auto* const blank = new ops::Entry();
  static const auto* const by_kind = [] {
    auto* entries = new std::unordered_map<c10::Symbol, const ops::Entry*>();
    for (const auto& [name, entry] : ops::op_table().entries()) {
      const c10::Symbol symbol = c10::Symbol::fromQualString(name);
      entries->emplace(symbol, &entry);
      if (std::ranges::any_of(entry.overloads,
                              [](const auto& x) { return bool(x.second.measure); }))
        entries->emplace(measured_kind(symbol), &entry);
    }
    return entries;
  }();
  const auto found = by_kind->find(kind);
  return found != by_kind->end() ? *found->second : *blank;
}

const ops::Overload* overload_of(const Node* node) {
  const ops::Entry& entry = entry_of(node);
  const c10::FunctionSchema* schema = entry.overloads.empty() ? nullptr : node->maybeSchema();
  if (schema == nullptr) return nullptr;
  const ops::Overload* overload = entry.find(schema->overload_name());
  return overload != nullptr ? overload : out_form_of(*schema);
}

c10::Symbol measured_kind(c10::Symbol kind) {
  return c10::Symbol::fromQualString(fmt::format("braid_measured::{}", kind.toUnqualString()));
}

std::optional<c10::IValue> constant_of(const torch::jit::Value* value) {
  if (value->node()->kind() != c10::prim::Constant || value->type()->cast<c10::FunctionType>())
    return std::nullopt;
  return torch::jit::toIValue(value);
}

bool always_holds(const std::optional<ops::Condition>& condition, const Node* node) {
  const c10::FunctionSchema* schema = condition ? node->maybeSchema() : nullptr;
  if (schema == nullptr) return false;
  const std::optional<int> index = schema->argumentIndexWithName(condition->argument);
  const std::optional<c10::IValue> constant =
      index ? constant_of(node->input(*index)) : std::nullopt;
  return constant && condition->holds(plain_argument(*constant));
}

bool is_structural(c10::Symbol kind) { return entry_of(kind).runs_on_host(Host::Structure); }

bool is_host_op(const Node* node) {
  return node->maybeSchema() != nullptr && is_host_op(entry_of(node), node->schema());
}

bool is_host_op(const ops::Entry& entry, const c10::FunctionSchema& schema) {
  using enum c10::TypeKind;
  if (mentions(schema, DictType) || mentions(schema, ComplexType)) return false;
  return entry.runs_on_host(mentions(schema, TensorType) ? Host::Metadata : Host::Values);
}

bool is_read(const Node* node) {
  return node->maybeSchema() != nullptr && is_read(entry_of(node), node->schema());
}

bool is_read(const ops::Entry& entry, const c10::FunctionSchema& schema) {
  return entry.runs_on_host(Host::Element) && mentions(schema, c10::TypeKind::TensorType);
}

bool writes_argument(const Node* node, size_t index) {
  const auto& arguments = node->schema().arguments();
  const c10::AliasInfo* alias = index < arguments.size() ? arguments[index].alias_info() : nullptr;
  return alias != nullptr && alias->isWrite();
}

std::string name_of(const torch::jit::Value* value) {
  return value->hasDebugName() ? value->debugNameBase() : "%" + value->debugName();
}

ops::Argument plain_argument(const c10::IValue& value, ops::Variable* variable) {
  if (value.isNone()) return {};
  if (value.isBool()) return {value.toBool(), variable};
  if (value.isInt()) return {value.toInt(), variable};
  if (value.isDouble()) return {value.toDouble(), variable};
  if (value.isString()) return value.toStringRef();
  if (value.isDevice()) return ops::Device{value.toDevice().is_cpu()};
  unsupported("it takes a {}", value.tagKind());
}

}  // namespace braid::runtime
