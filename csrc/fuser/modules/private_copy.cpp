#include "fuser/modules/private_copy.h"

#include <c10/core/InferenceMode.h>

namespace braid::fuser {
namespace {

/// Whether a storage, sizes, strides and an offset say all there is to say about the tensor.
bool is_plain_view(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && tensor.has_storage() && !tensor.is_quantized() &&
         !tensor.is_nested() && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor.unsafeGetTensorImpl()->is_python_dispatch();
}

}  // namespace

at::Tensor TensorCopier::operator()(const at::Tensor& tensor) {
  const c10::InferenceMode ordinary_tensors(false);
  const at::NoGradGuard no_grad;
  if (!is_plain_view(tensor)) return tensor.clone();
  at::Tensor& bytes = storages_[tensor.storage().unsafeGetStorageImpl()];
  if (!bytes.defined()) bytes = tensor.new_empty({0}, at::kByte).set_(tensor.storage()).clone();
  return tensor.new_empty({0}).set_(bytes.storage(), tensor.storage_offset(), tensor.sizes(),
                                    tensor.strides());
}

Module private_copy(const Module& module) {
  // Torch's deep copy looks in this map before it copies anything.
  IValue::HashIdentityIValueMap copies;
  TensorCopier copy_of;
  walk_parts(module._ivalue(), [&](const IValue& part) {
    if (!part.isTensor() || !part.toTensor().defined() || copies.contains(part)) return;
    copies[part] = copy_of(part.toTensor());
  });
  return {module._ivalue()->deepcopy(copies)};
}

}  // namespace braid::fuser
