#include "runtime/undo_log.h"

#include <cstring>

namespace braid::runtime {
namespace {

/// 64 cache lines, which are copied in less time than it takes to allocate one result.
constexpr size_t kMostSavedBytes = 4096;

}  // namespace

void UndoLog::clear() {
  entries_.clear();
  contents_.clear();
  is_complete_ = true;
}

void UndoLog::save(const at::Tensor& tensor) {
  const size_t bytes = tensor.nbytes();
  if (bytes > kMostSavedBytes || !tensor.is_non_overlapping_and_dense()) {
    is_complete_ = false;
  } else if (bytes > 0) {
    auto* data = static_cast<std::byte*>(tensor.mutable_data_ptr());
    entries_.push_back({data, bytes});
    contents_.insert(contents_.end(), data, data + bytes);
  }
}

bool UndoLog::undo() const {
  const std::byte* saved = contents_.data();
  for (const auto& [address, bytes] : entries_) {
    std::memcpy(address, saved, bytes);
    saved += bytes;
  }
  return is_complete_;
}

}  // namespace braid::runtime
