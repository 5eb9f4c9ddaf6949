#pragma once

#include <cstddef>
#include <vector>

#include <ATen/core/Tensor.h>

namespace braid::runtime {

/// The contents of the small tensors that a call is about to write to, such as counters and hidden
/// states. Kernels do not run in the program's order, so when one meets a bad index, another may
/// have made a write that eager would not have reached.
class UndoLog {
 public:
  void clear();

  /// Does not copy a large tensor, or one with gaps that another thread could be writing to.
  void save(const at::Tensor& tensor);

  /// Puts back what was saved, and says whether that was everything.
  bool undo() const;

 private:
  struct Entry {
    void* address;
    size_t bytes;
  };

  std::vector<Entry> entries_;
  std::vector<std::byte> contents_;
  bool is_complete_ = true;
};

}  // namespace braid::runtime
