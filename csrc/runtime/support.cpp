#include "runtime/support.h"

#include <set>

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/operator.h>

#include "runtime/nodes.h"
#include "runtime/signature.h"

namespace braid::runtime {
namespace {

std::optional<c10::IValue> constant_of(const torch::jit::Value* value) {
  if (value->node()->kind() != c10::prim::Constant || value->type()->cast<c10::FunctionType>())
    return std::nullopt;
  return torch::jit::toIValue(value);
}

/// Throws Unsupported for a constant that rules out every plan.
void check_constant(const c10::IValue& constant, std::string_view name) {
  if (constant.isTensor()) {
    if (constant.toTensor().defined()) require_plain(constant.toTensor());
  } else if (!constant.isList()) {
    const ops::Argument argument = plain_argument(constant);
    ops::require(!argument.is_device() || argument.device().is_cpu, "the device is not the CPU");
    if (name == "dtype") argument.dtype_or(ir::DType::Float32);
  }
}

void check_arguments(const Node* node, const ops::Entry& entry) {
  for (size_t index = 0; const c10::Argument& parameter : node->schema().arguments()) {
    const std::optional<c10::IValue> constant = constant_of(node->input(index++));
    if (constant) check_constant(*constant, parameter.name());
    for (const ops::Condition& condition : entry.conditions) {
      if (condition.argument != parameter.name()) continue;
      ops::require(constant && condition.holds(plain_argument(*constant)), "{} is not constant {}",
                   condition.argument, condition.expected);
    }
  }
}

const std::set<std::string>& kind_names() {
  static const auto* const names = [] {
    auto* found = new std::set<std::string>();
    for (const c10::Symbol kind : host_kinds()) found->insert(kind.toQualString());
    for (const auto& [schema, entry] : ops::op_table().entries())
      found->insert(schema.substr(0, schema.find('.')));
    return found;
  }();
  return *names;
}

}  // namespace

Support judge(const Node* node) {
  if (node->kind() == c10::prim::ConstantChunk) return {Role::Kernel};
  if (is_structural(node->kind()) || node->kind() == c10::prim::NumToTensor) return {Role::Host};
  const char* name = node->kind().toUnqualString();
  if (const ops::Entry* entry = entry_of(node)) {
    try {
      check_arguments(node, *entry);
      return {Role::Kernel};
    } catch (const Unsupported& refusal) {
      return {Role::Unsupported, fmt::format("{}: {}", name, refusal.what())};
    }
  }
  if (is_read(node)) return {Role::Read};
  if (is_host_op(node)) return {Role::Host};
  const c10::FunctionSchema* schema = node->maybeSchema();
  const bool names_overload = schema != nullptr && is_supported_kind(node->kind());
  return {Role::Unsupported,
          fmt::format("{} has no lowering",
                      names_overload ? key_of(*schema) : node->kind().toQualString())};
}

bool is_supported_kind(c10::Symbol kind) { return kind_names().contains(kind.toQualString()); }

std::vector<std::string> supported_kinds() { return {kind_names().begin(), kind_names().end()}; }

}  // namespace braid::runtime
