#include "runtime/out_forms.h"

#include <algorithm>

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/runtime/operator.h>

#include "ops/table.h"
#include "runtime/nodes.h"

namespace braid::runtime {
namespace {

using ops::require;

size_t count_outs(const c10::FunctionSchema& schema) {
  return std::ranges::count_if(schema.arguments(), &c10::Argument::is_out);
}

bool is_plain_form(const c10::FunctionSchema& plain, const c10::FunctionSchema& with_outs) {
  const size_t outs = count_outs(with_outs);
  const auto are_alike = [](const c10::Argument& a, const c10::Argument& b) {
    return a.name() == b.name() && *a.type() == *b.type();
  };
  const auto is_tensor = [](const c10::Argument& x) {
    return bool(x.type()->cast<c10::TensorType>());
  };
  const std::span arguments = with_outs.arguments();
  return plain.returns().size() == outs && with_outs.returns().size() == outs &&
         std::ranges::all_of(plain.returns(), is_tensor) &&
         std::ranges::equal(plain.arguments(), arguments.first(arguments.size() - outs), are_alike);
}

bool is_pointwise(const c10::FunctionSchema& schema) {
  const auto op = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  return op && op->hasTag(at::Tag::pointwise);
}

/// Eager resizes an `out` of another shape, and may compute in the dtype of one. Both are left to
/// it.
ops::Lowering storing_into_outs(ops::Lowering lowering, size_t count, bool may_be_an_operand) {
  return [=, lowering = std::move(lowering)](const ops::Call& call) -> ops::Argument {
    require(std::ranges::none_of(ops::tensors_in(call.arguments), &ops::Tensor::needs_gradient),
            "out= has no gradient");
    ops::Call plain = call;
    plain.arguments.resize(call.arguments.size() - count);
    plain.names.resize(plain.arguments.size());
    const ops::Argument result = lowering(plain);
    const std::vector<ops::Tensor> results = ops::tensors_in({&result, 1});
    const std::vector<ops::Tensor> outs = ops::tensors_in(std::span(call.arguments).last(count));

    std::vector<ops::Tensor> others = ops::tensors_in(plain.arguments);
    for (size_t i = 0; i < count; ++i) {
      require(
          outs[i].dtype() == results[i].dtype() && guard_equal(outs[i].sizes(), results[i].sizes()),
          "out does not have the dtype and shape of the result");
      for (const ops::Tensor& other : others) {
        require(may_be_an_operand || !may_overlap(outs[i], other), "out overlaps an operand");
        ops::require_no_partial_overlap(outs[i], other);
      }
      outs[i].write(results[i].read());
      others.push_back(outs[i]);
    }
    return count == 1 ? ops::Argument(outs[0]) : outs;
  };
}

std::map<std::string, ops::Overload> derive_out_forms() {
  std::map<std::string, ops::Overload> forms;
  for (const auto& [kind, entry] : ops::op_table().entries()) {
    const auto operators = torch::jit::getAllOperatorsFor(c10::Symbol::fromQualString(kind));
    for (const auto& with_outs : operators) {
      const c10::FunctionSchema& schema = with_outs->schema();
      if (count_outs(schema) == 0 || !entry.writes.arguments.empty()) continue;
      for (const auto& plain : operators) {
        const ops::Overload* overload = entry.find(plain->schema().overload_name());
        if (overload == nullptr || overload->measure || !is_plain_form(plain->schema(), schema))
          continue;
        ops::Overload& form = forms[key_of(schema)] = *overload;
        form.lowering = storing_into_outs(form.lowering, count_outs(schema), is_pointwise(schema));
      }
    }
  }
  return forms;
}

}  // namespace

const ops::Overload* out_form_of(const c10::FunctionSchema& schema) {
  if (count_outs(schema) == 0) return nullptr;
  static const auto* const forms = new auto(derive_out_forms());  // never destroyed, like the table
  const auto found = forms->find(key_of(schema));
  return found != forms->end() ? &found->second : nullptr;
}

}  // namespace braid::runtime
