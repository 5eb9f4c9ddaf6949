#include "fuser/modules/prepare.h"

#include <c10/core/InferenceMode.h>

#include "fuser/modules/private_copy.h"
#include "runtime/group.h"

namespace braid {
namespace fuser {

void rehearse(const std::function<void()>& calls) {
  const runtime::Rehearsal rehearsal;
  calls();
}

Module understudy_of(const Module& module) {
  IValue::HashIdentityIValueMap copies;
  TensorCopier copy_of;
  walk_parts(module._ivalue(), [&](const IValue& part) {
    if (!part.isTensor() || !part.toTensor().defined() || copies.contains(part)) return;
    const at::Tensor& tensor = part.toTensor();
    const c10::InferenceMode same_kind(tensor.is_inference());
    copies[part] = tensor.requires_grad()  ? tensor
                   : tensor.is_inference() ? tensor.clone()
                                           : copy_of(tensor);
  });
  return {module._ivalue()->deepcopy(copies)};
}

}  // namespace fuser

void prepare(const torch::jit::Module& module, const MakeInputs& make_inputs,
             const std::vector<SizeRange>& ranges, const std::string& method) {
  for (const auto& [least, most, step] : ranges) {
    TORCH_CHECK_VALUE(least <= most && step > 0, "there are no sizes from ", least, " to ", most,
                      " in steps of ", step);
  }
  const torch::jit::Module understudy = fuser::understudy_of(module);
  const torch::jit::Method call = understudy.get_method(method);
  std::vector<int64_t> sizes(ranges.size());
  const std::function<void(size_t)> sweep = [&](size_t axis) {
    if (axis == ranges.size()) return static_cast<void>(call(make_inputs(sizes)));
    const auto& [least, most, step] = ranges[axis];
    for (sizes[axis] = least; sizes[axis] <= most; sizes[axis] += step) sweep(axis + 1);
  };
  fuser::rehearse([&] { sweep(0); });
}

}  // namespace braid
