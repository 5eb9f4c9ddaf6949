#pragma once

#include <bit>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include "ir/dtype.h"

namespace braid::runtime {

/// Whether the tensor is a strided one on the CPU, whose ops run ATen's own kernels.
inline bool has_plain_keys(const c10::TensorImpl& tensor) {
  using enum c10::DispatchKey;
  constexpr c10::DispatchKeySet kPlain({CPU, ADInplaceOrView, AutogradCPU, AutocastCPU});
  return (tensor.key_set() | kPlain) == kPlain && tensor.key_set().has(CPU);
}

/// A tensor whose storage was resized to nothing has none.
inline bool has_memory(const c10::TensorImpl& tensor) {
  return tensor.has_storage() && tensor.storage_initialized();
}

inline bool requires_grad(const c10::TensorImpl& tensor) {
  return tensor.autograd_meta() != nullptr && tensor.requires_grad();
}

/// Of a tensor that requires a gradient: whether autograd would run a hook on that gradient.
bool has_gradient_hooks(const at::Tensor& tensor);

inline bool has_tangent(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->autograd_meta() != nullptr && tensor._fw_grad(0).defined();
}

/// Throws Unsupported for a tensor that kernels cannot read.
void require_plain(const at::Tensor& tensor);

/// Throws Unsupported for a type that kernels do not have.
ir::DType dtype_of(c10::ScalarType type);
c10::ScalarType scalar_type_of(ir::DType type);

/// How many elements lie between a tensor's first and its last, both included.
int64_t span_of(const at::Tensor& tensor);

/// Whether the tensor's storage holds all its elements. Resizing a storage can cut some off.
bool fits_its_storage(const at::Tensor& tensor);

/// Of an integer or a float.
inline int64_t bits_of(const c10::IValue& number) {
  return number.isInt() ? number.toInt() : std::bit_cast<int64_t>(number.toDouble());
}

/// The only element of a tensor.
ir::Scalar item_of(const at::Tensor& tensor);

}  // namespace braid::runtime
