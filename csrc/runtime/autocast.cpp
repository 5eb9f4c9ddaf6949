#include "runtime/autocast.h"

#include <algorithm>

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include "runtime/nodes.h"
#include "runtime/signature.h"

namespace braid::runtime {
namespace {

using ir::DType;
using ops::require;

struct Policies {
  Kinds lowered = parse_kinds(
      "linear matmul mm bmm addmm addbmm baddbmm conv1d conv2d conv3d conv_transpose1d "
      "conv_transpose2d conv_transpose3d _convolution prelu scaled_dot_product_attention "
      "_native_multi_head_attention");
  Kinds widened = parse_kinds(
      "prod cdist reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d "
      "replication_pad3d avg_pool3d max_pool3d adaptive_avg_pool3d adaptive_max_pool3d");
  /// To the widest dtype among the tensors, as they would be anyway.
  Kinds promoted = parse_kinds("cat stack");
};

const Policies& policies() {
  static const auto* const all = new Policies();
  return *all;
}

bool has_autocast_kernel(const Node* node) {
  const auto op = c10::Dispatcher::singleton().findSchema(node->schema().operator_name());
  return op && op->hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU);
}

/// Whether eager builds the op from others that autocast may act on.
bool has_inner_casts(const Node* node, const ops::Call& call) {
  if (node->kind() == c10::aten::pad) return call["mode"].string() != "constant";
  const std::string_view family = entry_of(node)->family;
  return family == "Products" || family == "Attention" || family == "Recurrent layers";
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

std::optional<c10::ScalarType> autocast_dtype() {
  if (c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCPU)) return std::nullopt;
  return at::autocast::get_autocast_dtype(c10::kCPU);
}

void apply_autocast(const Node* node, ops::Call& call) {
  const std::optional<c10::ScalarType> mode = autocast_dtype();
  if (!mode) return;
  const DType lower = dtype_of(*mode);
  const DType other_half = lower == DType::Float16 ? DType::BFloat16 : DType::Float16;
  require(ir::is_half(lower) && !holds_dtype(call.arguments, other_half),
          "autocast meets another half type");

  const c10::Symbol kind = node->kind();
  if (!has_autocast_kernel(node)) {
    require(!has_inner_casts(node, call), "autocast acts on its inner steps");
  } else if (policies().lowered.contains(kind)) {
    cast_floats(call, lower);
  } else if (policies().widened.contains(kind)) {
    cast_floats(call, DType::Float32);
  } else {
    require(policies().promoted.contains(kind), "its autocast rule is unknown");
  }
}

}  // namespace braid::runtime
