#include "runtime/signature.h"

#include <algorithm>
#include <cstring>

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

}  // namespace

void Signature::read(const Subgraph& subgraph, std::span<const c10::IValue> inputs,
                     std::span<const Subgraph::Weight> unpacked_weights) {
  words_.clear();
  roots_.clear();
  leaves_.clear();
  knows_overlaps_ = false;
  modes_ = Modes::current();
  for (const Subgraph::Root& root : subgraph.roots) {
    const size_t index = roots_.size();
    roots_.push_back(index < inputs.size() ? &inputs[index]
                                           : &roots_[root.owner]->toObjectRef().getSlot(root.slot));
    add(*roots_.back(), root.feeds_read);
  }
  for (const auto& [tensor, feeds_read] : unpacked_weights) add(tensor, feeds_read);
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
  words_.push_back(std::ssize(sizes) << 16 | static_cast<int64_t>(tensor.scalar_type()) << 4 |
                   int64_t{requires_grad(impl)} << 3 | int64_t{has_tangent(tensor)} << 2 |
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

}  // namespace braid::runtime
