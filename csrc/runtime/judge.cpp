#include "runtime/judge.h"

#include <torch/csrc/jit/runtime/operator.h>

#include "runtime/nodes.h"
#include "runtime/tensors.h"

namespace braid::runtime {
namespace {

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

void check_arguments(const Node* node, const ops::Overload& overload) {
  for (size_t index = 0; const c10::Argument& parameter : node->schema().arguments())
    if (const auto constant = constant_of(node->input(index++)))
      check_constant(*constant, parameter.name());
  for (const ops::Condition& condition : overload.conditions)
    ops::require(always_holds(condition, node), "{} is not constant {}", condition.argument,
                 condition.expected);
}

bool may_fuse(const ops::Entry& entry) { return !entry.overloads.empty() || !entry.host.empty(); }

}  // namespace

Support judge(const Node* node) {
  if (node->kind() == c10::prim::ConstantChunk) return {Role::Kernel};
  if (is_structural(node->kind()) || node->kind() == c10::prim::NumToTensor) return {Role::Host};
  const char* name = node->kind().toUnqualString();
  if (const ops::Overload* overload = overload_of(node)) {
    try {
      check_arguments(node, *overload);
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

bool is_supported_kind(c10::Symbol kind) { return may_fuse(entry_of(kind)); }

TableContents table_contents() {
  TableContents contents;
  for (const auto& [kind, entry] : ops::op_table().entries()) {
    (may_fuse(entry) ? contents.supported_kinds : contents.other_kinds).push_back(kind);
    for (const auto& [name, overload] : entry.overloads)
      contents.lowered_schemas.push_back(name.empty() ? kind : fmt::format("{}.{}", kind, name));
    if (entry.host.empty()) continue;
    if (entry.runs_on_host(ops::Host::Structure)) contents.host_schemas.push_back(kind);
    for (const auto& op : torch::jit::getAllOperatorsFor(c10::Symbol::fromQualString(kind)))
      if (is_host_op(entry, op->schema()) || is_read(entry, op->schema()))
        contents.host_schemas.push_back(key_of(op->schema()));
  }
  return contents;
}

}  // namespace braid::runtime
