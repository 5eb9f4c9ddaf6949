#include "runtime/tensors.h"

#include <torch/csrc/autograd/function.h>

#include "ops/call.h"
#include "ops/promotion.h"

namespace braid::runtime {
namespace {

using ops::require;

const char* describe_keys(const at::Tensor& tensor) {
  if (!tensor.defined()) return "is undefined";
  if (!tensor.is_cpu()) return "is not on the CPU";
  if (tensor.is_nested()) return "is nested";
  if (tensor.is_quantized()) return "is quantized";
  if (tensor.layout() != c10::kStrided) return "is sparse or has another opaque layout";
  if (tensor.is_neg() || tensor.is_conj()) return "has a lazy negation or conjugation";
  return "is a subclass or a wrapper";
}

}  // namespace

void require_plain(const at::Tensor& tensor) {
  if (!has_plain_keys(*tensor.unsafeGetTensorImpl()))
    unsupported("a tensor {}", describe_keys(tensor));
  dtype_of(tensor.scalar_type());
  require(has_memory(*tensor.unsafeGetTensorImpl()), "a tensor has no memory");
  require(!has_tangent(tensor), "a tensor has a forward-mode gradient");
}

bool has_gradient_hooks(const at::Tensor& tensor) {
  if (tensor.is_leaf()) return !torch::autograd::impl::hooks(tensor).empty();
  return tensor.retains_grad() || !tensor.grad_fn()->tensor_pre_hooks().empty();
}

ir::DType dtype_of(c10::ScalarType type) {
  const auto dtype = ops::dtype_from_code(static_cast<int64_t>(type));
  require(dtype.has_value(), "dtype {} is not compiled", c10::toString(type));
  return *dtype;
}

int64_t span_of(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return 0;
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  int64_t span = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) span += (sizes[axis] - 1) * strides[axis];
  return span;
}

c10::ScalarType scalar_type_of(ir::DType type) {
  return static_cast<c10::ScalarType>(ops::code_of(type));
}

ir::Scalar item_of(const at::Tensor& tensor) {
  const at::Scalar item = tensor.item();
  return item.isFloatingPoint() ? ir::Scalar(item.toDouble()) : ir::Scalar(item.toLong());
}

bool fits_its_storage(const at::Tensor& tensor) {
  return tensor.numel() == 0 || (tensor.storage_offset() + span_of(tensor)) * tensor.itemsize() <=
                                    tensor.storage().nbytes();
}

}  // namespace braid::runtime
