#pragma once

#include <unordered_map>

#include "fuser/modules/modules.h"

namespace braid::fuser {

/// Copies tensors so that those that shared a storage still do, which torch's own copies do not.
/// The copies keep their strides, need no gradients, and can be written in any mode.
class TensorCopier {
 public:
  at::Tensor operator()(const at::Tensor& tensor);

 private:
  std::unordered_map<const void*, at::Tensor> storages_;
};

/// A deep copy whose tensors come from one TensorCopier.
BRAID_API Module private_copy(const Module& module);

}  // namespace braid::fuser
