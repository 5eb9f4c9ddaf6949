#include <algorithm>

#include "ops/families.h"
#include "ops/gradients.h"

namespace braid::ops {
namespace {

Argument set_requires_grad(const Call& call) {
  const Tensor& x = call.self();
  require(call.modes.grad_enabled, "gradients are disabled");
  if (call[1].boolean() == x.needs_gradient()) return x;
  require(call[1].boolean() && x.storage()->kind() != Storage::Kind::Constant,
          "it stops a gradient, or changes a constant");
  require_float(x.dtype());
  x.make_variable();
  return x;
}

std::vector<Value> output_gradients(const Call& call, const std::vector<Tensor>& outputs) {
  const Argument& list = call["grad_outputs"];
  const std::vector<Tensor> given =
      list.is_none() ? std::vector<Tensor>(outputs.size()) : list.tensors();
  require(given.size() == outputs.size(), "the number of gradients differs from that of outputs");
  std::vector<Value> gradients;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    require(given[i] ? ir::is_float(given[i].dtype()) : same(output.numel(), 1),
            "an output has no gradient that suits it");
    gradients.push_back(given[i] ? given[i].read(output.dtype())
                                 : ir::full(call.graph, 1.0, output.dtype(), output.sizes()));
  }
  return gradients;
}

Tensor with_history(const Call& call, const Tensor& gradient, const std::vector<Tensor>& outputs) {
  const Value value = gradient.read();
  if (!call.flag("create_graph")) return make_tensor(without_gradient(value), gradient.strides());
  // Eager computes most gradients that are zero, and so they can be differentiated again.
  if (ir::as_literal(value) != ir::Scalar(0.0)) return gradient;
  return make_tensor(with_zero_gradient(value, memories_of(outputs)), gradient.strides());
}

Argument grad(const Call& call) {
  const std::vector<Tensor> outputs = call["outputs"].tensors();
  const std::vector<Tensor> inputs = call["inputs"].tensors();
  require(!outputs.empty() && !inputs.empty() &&
              std::ranges::all_of(outputs, &Tensor::needs_gradient) &&
              std::ranges::all_of(inputs, &Tensor::needs_gradient),
          "a tensor does not require a gradient");
  // After a write, autograd takes the gradients of all views straight to the tensor that owns them.
  require(std::ranges::none_of(
              inputs, [](const Tensor& x) { return x.base() && x.storage()->is_written(); }),
          "an input is a view that has been written to");

  Argument::List results;
  for (const Tensor& gradient : gradients(outputs, output_gradients(call, outputs), inputs)) {
    require(gradient || call.flag("allow_unused"), "an input is unused");
    results.emplace_back(gradient ? with_history(call, gradient, outputs) : gradient);
  }
  return results;
}

}  // namespace

void define_autograd(Table& table) {
  table.begin_heading("Gradients");
  table.define("requires_grad_", set_requires_grad).writes({.bumps_versions = true});
  // It reads whatever the ops before it saved, so no write may pass it.
  table.define("grad", grad).aliasing(Aliasing::OnlyReads).effect(Effect::ChangesMode);
}

}  // namespace braid::ops
