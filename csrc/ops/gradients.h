#pragma once

#include "ops/tensor.h"

namespace braid::ops {

/// What autograd would give each input, given the gradients of the outputs. An unused input gets no
/// tensor. No gradient flows on through a tensor in `stops`.
std::vector<Tensor> gradients(const std::vector<Tensor>& outputs,
                              const std::vector<Value>& output_gradients,
                              const std::vector<Tensor>& inputs,
                              const std::vector<Tensor>& stops = {});

/// Each tensor's `memory()`.
std::vector<Value> memories_of(const std::vector<Tensor>& tensors);

}  // namespace braid::ops
