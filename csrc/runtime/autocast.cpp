#include "runtime/autocast.h"

#include <algorithm>

#include <ATen/core/dispatch/Dispatcher.h>

#include "runtime/nodes.h"
#include "runtime/tensors.h"

namespace braid::runtime {
namespace {

using ir::DType;
using ops::Autocast;
using ops::require;

bool has_autocast_kernel(const Node* node) {
  const auto op = c10::Dispatcher::singleton().findSchema(node->schema().operator_name());
  return op && op->hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU);
}

bool holds_dtype(const ops::Argument& argument, DType type) {
  if (argument.is_tensor()) return argument.tensor().dtype() == type;
  return argument.is_list() &&
         std::ranges::any_of(argument.list(), [&](const auto& x) { return holds_dtype(x, type); });
}

void cast_floats(ops::Call& call, DType type) {
  for (ops::Argument& argument : call.arguments) {
    if (!argument.is_tensor()) continue;
    const ops::Tensor& x = argument.tensor();
    if (ir::is_float(x.dtype()) && x.dtype() != DType::Float64 && x.dtype() != type)
      argument = ops::make_tensor(x.read(type), ops::strides_like(x));
  }
}

}  // namespace

void apply_autocast(const Modes& modes, const Node* node, ops::Call& call) {
  if (modes.autocast_dtype == c10::ScalarType::Undefined) return;
  const DType lower = dtype_of(modes.autocast_dtype);
  const DType other_half = lower == DType::Float16 ? DType::BFloat16 : DType::Float16;
  require(ir::is_half(lower) && !holds_dtype(call.arguments, other_half),
          "autocast meets another half type");

  const ops::Entry& entry = entry_of(node);
  if (const auto& unless = entry.autocast_unless; unless && unless->holds(call[unless->argument]))
    return;
  require(entry.autocast != Autocast::InnerSteps, "autocast acts on its inner steps");
  // Which ops have a kernel differs between versions of torch.
  if (!has_autocast_kernel(node)) return;
  require(entry.autocast != Autocast::None, "its autocast rule is unknown");
  if (entry.autocast == Autocast::ToHalf) cast_floats(call, lower);
  if (entry.autocast == Autocast::ToFloat32) cast_floats(call, DType::Float32);
}

}  // namespace braid::runtime
