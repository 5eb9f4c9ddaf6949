#include "runtime/signature.h"

#include <algorithm>
#include <cstring>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "ops/call.h"
#include "ops/promotion.h"
#include "runtime/autocast.h"

namespace braid::runtime {
namespace {

using c10::DispatchKey;
using ops::require;

enum Tag : int64_t {
  kNone,
  kFalse,
  kTrue,
  kInt,
  kDouble,
  kString,
  kDevice,
  kList,
  kTuple,
  kTensor,
  kOpaque
};

constexpr c10::DispatchKeySet kPlainKeys({DispatchKey::CPU, DispatchKey::ADInplaceOrView,
                                          DispatchKey::AutogradCPU, DispatchKey::AutocastCPU});

bool has_plain_keys(const c10::TensorImpl& tensor) {
  return (tensor.key_set() | kPlainKeys) == kPlainKeys && tensor.key_set().has(DispatchKey::CPU);
}

/// A tensor whose storage was resized to nothing has none.
bool has_memory(const c10::TensorImpl& tensor) {
  return tensor.has_storage() && tensor.storage_initialized();
}

bool has_tangent(const at::Tensor& tensor) {
  return tensor.unsafeGetTensorImpl()->autograd_meta() != nullptr && tensor._fw_grad(0).defined();
}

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

void Signature::read(const Subgraph& subgraph, std::span<const c10::IValue> inputs) {
  words_.clear();
  roots_.clear();
  leaves_.clear();
  knows_overlaps_ = false;
  add_modes();
  for (const Subgraph::Root& root : subgraph.roots) {
    const size_t index = roots_.size();
    roots_.push_back(index < inputs.size() ? &inputs[index]
                                           : &roots_[root.owner]->toObjectRef().getSlot(root.slot));
    add(*roots_.back(), root.feeds_read);
  }
}

void Signature::add_modes() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  words_.push_back(static_cast<int64_t>(keys.included_.raw_repr()));
  words_.push_back(static_cast<int64_t>(keys.excluded_.raw_repr()));
  if (!keys.excluded_.has(DispatchKey::AutocastCPU))
    words_.push_back(static_cast<int64_t>(*autocast_dtype()));
  words_.push_back(int64_t{available_threads()} << 16 |
                   static_cast<int64_t>(c10::get_default_dtype_as_scalartype()) << 3 |
                   int64_t{at::globalContext().userEnabledMkldnn()} << 2 |
                   int64_t{c10::InferenceMode::is_enabled()} << 1 |
                   int64_t{c10::GradMode::is_enabled()});
}

void Signature::add(const c10::IValue& value, bool feeds_read) {
  leaves_.push_back(&value);
  if (value.isTensor()) {
    add_tensor(value.toTensor(), feeds_read);
  } else if (value.isInt() || value.isDouble()) {
    words_.push_back(value.isInt() ? kInt : kDouble);
  } else if (value.isList()) {
    words_.push_back(kList);
    add_elements(value.toListRef());
  } else if (value.isTuple()) {
    words_.push_back(kTuple);
    add_elements(value.toTupleRef().elements().asArrayRef());
  } else if (value.isBool()) {
    words_.push_back(value.toBool() ? kTrue : kFalse);
  } else if (value.isString()) {
    const std::string& text = value.toStringRef();
    words_.insert(words_.end(), {kString, std::ssize(text)});
    words_.insert(words_.end(), text.begin(), text.end());
  } else if (value.isDevice()) {
    words_.insert(words_.end(), {kDevice, static_cast<int64_t>(value.toDevice().type()),
                                 value.toDevice().index()});
  } else {
    words_.push_back(value.isNone() ? kNone : kOpaque);
  }
}

void Signature::add_elements(c10::ArrayRef<c10::IValue> elements) {
  words_.push_back(std::ssize(elements));
  for (const c10::IValue& element : elements) add(element, false);
}

void Signature::add_tensor(const at::Tensor& tensor, bool feeds_read) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  words_.push_back(kTensor);
  words_.push_back(static_cast<int64_t>(impl.key_set().raw_repr()));
  if (!has_plain_keys(impl)) return;

  const c10::IntArrayRef sizes = impl.sizes();
  const c10::IntArrayRef strides = impl.strides();
  const bool has_autograd = impl.autograd_meta() != nullptr;
  words_.push_back(std::ssize(sizes) << 16 | static_cast<int64_t>(tensor.scalar_type()) << 4 |
                   int64_t{has_autograd && impl.requires_grad()} << 3 |
                   int64_t{has_autograd && has_tangent(tensor)} << 2 |
                   int64_t{impl.is_wrapped_number()} << 1 | int64_t{has_memory(impl)});
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    words_.push_back(sizes[axis]);
    words_.push_back(strides[axis]);
  }
  if (feeds_read && sizes.empty() && has_memory(impl))
    std::memcpy(&words_.emplace_back(), impl.data(), std::min(impl.itemsize(), sizeof(int64_t)));
}

const std::vector<Overlap>& Signature::overlaps() {
  if (std::exchange(knows_overlaps_, true)) return overlaps_;
  extents_.clear();
  for (size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
    const c10::IValue& value = *leaves_[leaf];
    if (value.isList()) {
      const auto address = reinterpret_cast<uintptr_t>(value.internalToPointer());
      extents_.push_back({address, address + 1, leaf});
    } else if (value.isTensor() && value.toTensor().numel() > 0) {
      // Asking for mutable data parts a copy-on-write tensor from its twin.
      const at::Tensor& tensor = value.toTensor();
      const auto address = reinterpret_cast<uintptr_t>(tensor.mutable_data_ptr());
      extents_.push_back({address, address + span_of(tensor) * tensor.itemsize(), leaf});
    }
  }
  std::ranges::sort(extents_, {}, [](const Extent& x) { return std::pair(x.begin, x.leaf); });

  overlaps_.clear();
  Extent cluster{0, 0, 0};
  for (const Extent& extent : extents_) {
    if (extent.begin >= cluster.end) {
      cluster = extent;
      continue;
    }
    overlaps_.push_back(
        {extent.leaf, cluster.leaf, static_cast<int64_t>(extent.begin - cluster.begin)});
    cluster.end = std::max(cluster.end, extent.end);
  }
  std::ranges::sort(overlaps_, {}, &Overlap::leaf);
  return overlaps_;
}

int available_threads() { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

void require_plain_modes() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  require(!keys.included_.has(DispatchKey::Tracer), "torch.jit.trace is recording");
  require(!keys.included_.has(DispatchKey::Python), "a dispatch mode is active");
  require((keys.included_ - c10::default_included_set).highestFunctionalityKey() ==
              DispatchKey::Undefined,
          "a function transform is active");
}

void require_plain(const at::Tensor& tensor) {
  if (!has_plain_keys(*tensor.unsafeGetTensorImpl()))
    unsupported("a tensor {}", describe_keys(tensor));
  dtype_of(tensor.scalar_type());
  require(has_memory(*tensor.unsafeGetTensorImpl()), "a tensor has no memory");
  require(!has_tangent(tensor), "a tensor has a forward-mode gradient");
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

}  // namespace braid::runtime
