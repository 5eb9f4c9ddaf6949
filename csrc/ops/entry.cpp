#include "ops/entry.h"

#include <algorithm>

#include "ops/formulas.h"
#include "ops/promotion.h"

namespace braid::ops {
namespace {

void require_plain_cpu_options(const Call& call) {
  constexpr int64_t kStrided = 0;
  for (const Argument& argument : call.arguments)
    require(!argument.is_device() || argument.device().is_cpu, "the device is not the CPU");
  require(call.optional("layout").integer_or(kStrided) == kStrided, "the layout is not strided");
  require(!call.flag("pin_memory"), "pin_memory is set");
  require(!call.flag("requires_grad") || call.names[0] == "self", "requires_grad is set");
}

/// An empty tensor is a literal to the IR, which loses the way from it to the variables.
void require_gradient_path(const Call& call, const Argument& result) {
  const std::vector<Tensor> operands = tensors_in(call.arguments);
  const std::vector<Tensor> results = tensors_in(std::span(&result, 1));
  const auto is_cut_off = [&](const Tensor& x) {
    return ir::is_float(x.dtype()) &&
           (x.is_empty() ||
            (!x.needs_gradient() && std::ranges::any_of(operands, &Tensor::is_empty)));
  };
  require(std::ranges::none_of(operands, &Tensor::needs_gradient) ||
              std::ranges::none_of(results, is_cut_off),
          "a gradient is needed through an empty tensor");
}

/// Rounds each float32 tensor that the op computes to float16.
Argument lower_and_round(const Lowering& lowering, const Call& call) {
  std::vector<std::pair<const Storage*, Value>> before;
  for (const Tensor& x : tensors_in(call.arguments))
    before.emplace_back(x.storage().get(), x.storage()->contents());

  Argument result = lowering(call);
  for (const Tensor& x : tensors_in(std::span(&result, 1))) {
    const std::pair<const Storage*, Value> after(x.storage().get(), x.storage()->contents());
    if (x.dtype() != DType::Float32 || std::ranges::count(before, after) > 0) continue;
    const Value value = x.read();
    const double limit = greatest_finite(DType::Float16);
    const bool saturates = call.modes.rounding == Rounding::SaturatedFloat16;
    x.write(ir::cast(saturates ? clamp(value, -limit, limit) : value, DType::Float16));
  }
  return result;
}

}  // namespace

Condition is_false(std::string_view argument) {
  return {argument, [](const Argument& flag) { return !flag.boolean(); }, "false"};
}

Argument Overload::lower(const Call& call) const {
  require_plain_cpu_options(call);
  for (const Condition& condition : conditions)
    require(condition.holds(call[condition.argument]), "{} is not {}", condition.argument,
            condition.expected);
  Argument result =
      call.modes.rounding == Rounding::None ? lowering(call) : lower_and_round(lowering, call);
  if (call.modes.grad_enabled) require_gradient_path(call, result);
  return result;
}

const Overload* Entry::find(std::string_view overload) const {
  const auto found = overloads.find(overload);
  return found == overloads.end() ? nullptr : &found->second;
}

bool Entry::runs_on_host(Host how) const { return std::ranges::count(host, how) > 0; }

}  // namespace braid::ops
