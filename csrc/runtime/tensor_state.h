#pragma once

#include <array>

#include <braid/options.h>

#include "runtime/tensors.h"
#include "support/fingerprint.h"

namespace braid::runtime {

/// A strided tensor at one moment, as far as a few loads can tell: where it lies, its metadata, its
/// version, and a sample of its data. The sample shows most of the writes that leave the version
/// alone, which are those through `.data` or NumPy and those to an inference tensor.
class BRAID_API TensorState {
 public:
  explicit TensorState(const at::Tensor& tensor);

  bool is_current() const;

  const c10::StorageImpl* storage() const { return storage_.unsafeGetStorageImpl(); }
  /// Differs after a write that `is_current` would notice.
  Fingerprint fingerprint() const { return Fingerprint().add(version_, sample_); }

 private:
  at::Tensor tensor_;
  c10::Storage storage_;  ///< held, so that `set_` frees no memory that a plan points at
  const std::byte* data_;
  size_t storage_bytes_;
  int64_t offset_;
  c10::DimVector sizes_;
  c10::DimVector strides_;
  caffe2::TypeMeta dtype_;
  c10::DispatchKeySet keys_;
  bool requires_grad_;
  uint32_t version_;
  size_t sample_start_ = 0;
  size_t sample_bytes_ = 0;
  std::array<std::byte, 32> sample_{};  ///< one AVX2 vector
};

}  // namespace braid::runtime
