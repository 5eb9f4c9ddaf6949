#include "runtime/tensor_state.h"

#include <algorithm>
#include <cstring>

namespace braid::runtime {
namespace {

uint32_t version_of(const c10::TensorImpl& tensor) {
  return tensor.version_counter().enabled() ? tensor.version_counter().current_version() : 0;
}

/// Faster than a call of memcmp, for the few axes that a tensor has.
bool are_equal(c10::IntArrayRef a, c10::IntArrayRef b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y; });
}

}  // namespace

TensorState::TensorState(const at::Tensor& tensor)
    : tensor_(tensor),
      storage_(tensor.storage()),
      data_(static_cast<const std::byte*>(storage_.data())),
      storage_bytes_(storage_.nbytes()),
      offset_(tensor.storage_offset()),
      sizes_(tensor.sizes()),
      strides_(tensor.strides()),
      dtype_(tensor.dtype()),
      keys_(tensor.key_set()),
      requires_grad_(tensor.requires_grad()),
      version_(version_of(*tensor.unsafeGetTensorImpl())) {
  if (data_ == nullptr || tensor.numel() == 0 || !fits_its_storage(tensor)) return;
  // From the middle, since the first and last rows of a table are often padding.
  const size_t bytes = span_of(tensor) * tensor.itemsize();
  sample_bytes_ = std::min(bytes, sample_.size());
  sample_start_ = offset_ * tensor.itemsize() + (bytes - sample_bytes_) / 2;
  std::memcpy(sample_.data(), data_ + sample_start_, sample_bytes_);
}

bool TensorState::is_current() const {
  const c10::TensorImpl& now = *tensor_.unsafeGetTensorImpl();
  return now.key_set() == keys_ && now.unsafe_storage().is_alias_of(storage_) &&
         storage_.data() == data_ && storage_.nbytes() == storage_bytes_ &&
         version_of(now) == version_ && now.storage_offset() == offset_ && now.dtype() == dtype_ &&
         are_equal(now.sizes(), sizes_) && are_equal(now.strides(), strides_) &&
         requires_grad(now) == requires_grad_ &&
         (sample_bytes_ == 0 ||
          std::memcmp(data_ + sample_start_, sample_.data(), sample_bytes_) == 0);
}

}  // namespace braid::runtime
