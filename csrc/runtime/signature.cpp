#include "runtime/signature.h"

#include <algorithm>
#include <cstring>

#include "runtime/free_sizes.h"

namespace braid::runtime {
namespace {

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

constexpr int64_t kFreeExtent = -1;

}  // namespace

void Signature::read(const Subgraph& subgraph, std::span<const c10::IValue> inputs,
                     std::span<const Subgraph::Weight> unpacked_weights) {
  words_.clear();
  extents_.clear();
  scalars_.clear();
  roots_.clear();
  leaves_.clear();
  knows_overlaps_ = false;
  modes_ = Modes::current();
  for (const Subgraph::Root& root : subgraph.roots) {
    const size_t index = roots_.size();
    roots_.push_back(index < inputs.size() ? &inputs[index]
                                           : &roots_[root.owner]->toObjectRef().getSlot(root.slot));
    add(*roots_.back(), root.use);
  }
  for (const auto& [tensor, use] : unpacked_weights) add(tensor, use);
}

void Signature::add(const c10::IValue& value, Subgraph::Use use) {
  leaves_.push_back(&value);
  if (value.isTensor()) {
    add_tensor(value.toTensor(), use);
  } else if (value.isInt() || value.isDouble()) {
    words_.push_back(value.isInt() ? kInt : kDouble);
    scalars_.push_back(bits_of(value));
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
  for (const c10::IValue& element : elements) add(element, {});
}

void Signature::add_tensor(const at::Tensor& tensor, Subgraph::Use use) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  words_.push_back(kTensor);
  words_.push_back(static_cast<int64_t>(impl.key_set().raw_repr()));
  if (!has_plain_keys(impl)) return;

  const c10::IntArrayRef sizes = impl.sizes();
  const c10::IntArrayRef strides = impl.strides();
  words_.push_back(std::ssize(sizes) << 16 | static_cast<int64_t>(tensor.scalar_type()) << 4 |
                   int64_t{requires_grad(impl)} << 3 | int64_t{has_tangent(tensor)} << 2 |
                   int64_t{impl.is_wrapped_number()} << 1 | int64_t{has_memory(impl)});
  if (modes_.is_grad_enabled) {
    words_.push_back(requires_grad(impl)
                         ? int64_t{tensor.is_leaf()} << 1 | int64_t{has_gradient_hooks(tensor)}
                         : int64_t{tensor.is_view()});
  }
  if (is_weight(impl, use)) {
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      words_.push_back(sizes[axis]);
      words_.push_back(strides[axis]);
    }
  } else {
    add_free_geometry(sizes, strides);
  }
  if (use.feeds_read && sizes.empty() && has_memory(impl))
    std::memcpy(&words_.emplace_back(), impl.data(), std::min(impl.itemsize(), sizeof(int64_t)));
}

void Signature::add_free_geometry(c10::IntArrayRef sizes, c10::IntArrayRef strides) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const bool is_free = is_free_extent(sizes, axis);
    words_.push_back(is_free ? kFreeExtent : sizes[axis]);
    if (is_free) extents_.push_back(sizes[axis]);
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    words_.push_back(stride_rule(sizes, strides, axis));
    if (words_.back() == kFreeStride) extents_.push_back(strides[axis]);
  }
}

const std::vector<Overlap>& Signature::overlaps() {
  if (std::exchange(knows_overlaps_, true)) return overlaps_;
  spans_.clear();
  for (size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
    const c10::IValue& value = *leaves_[leaf];
    if (value.isList()) {
      const auto address = reinterpret_cast<uintptr_t>(value.internalToPointer());
      spans_.push_back({address, address + 1, leaf});
    } else if (value.isTensor() && value.toTensor().numel() > 0) {
      // Asking for mutable data parts a copy-on-write tensor from its twin.
      const at::Tensor& tensor = value.toTensor();
      const auto address = reinterpret_cast<uintptr_t>(tensor.mutable_data_ptr());
      spans_.push_back({address, address + span_of(tensor) * tensor.itemsize(), leaf});
    }
  }
  std::ranges::sort(spans_, {}, [](const Span& x) { return std::pair(x.begin, x.leaf); });

  overlaps_.clear();
  Span cluster{0, 0, 0};
  for (const Span& span : spans_) {
    if (span.begin >= cluster.end) {
      cluster = span;
      continue;
    }
    overlaps_.push_back(
        {span.leaf, cluster.leaf, static_cast<int64_t>(span.begin - cluster.begin)});
    cluster.end = std::max(cluster.end, span.end);
  }
  std::ranges::sort(overlaps_, {}, &Overlap::leaf);
  return overlaps_;
}

}  // namespace braid::runtime
