#include "ops/gradients.h"

#include "ir/gradients/differentiate.h"
#include "ops/call.h"

namespace braid::ops {

std::vector<Tensor> gradients(const std::vector<Tensor>& outputs,
                              const std::vector<Value>& output_gradients,
                              const std::vector<Tensor>& inputs, const std::vector<Tensor>& stops) {
  std::vector<ir::Seed> seeds;
  for (size_t i = 0; i < outputs.size(); ++i) {
    require(guard_equal(output_gradients[i]->shape, outputs[i].sizes()),
            "a gradient does not have its tensor's shape");
    seeds.push_back({outputs[i].read(), output_gradients[i]});
  }
  const std::vector<Value> found =
      ir::differentiate(seeds, memories_of(inputs), memories_of(stops));

  std::vector<Tensor> results(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i];
    require(has_distinct_elements(x.geometry()), "the elements of an input share memory");
    if (!found[i]) continue;
    results[i] =
        make_tensor(ir::cast(ir::view(found[i], x.geometry()), x.dtype()), strides_like(x));
  }
  return results;
}

std::vector<Value> memories_of(const std::vector<Tensor>& tensors) {
  std::vector<Value> memories;
  memories.reserve(tensors.size());
  for (const Tensor& x : tensors) memories.push_back(x.memory());
  return memories;
}

}  // namespace braid::ops
