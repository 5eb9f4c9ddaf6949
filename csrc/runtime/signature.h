#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/dtype.h"
#include "ir/geometry.h"
#include "runtime/subgraph.h"

namespace braid::runtime {

/// A leaf that shares memory with others lies `offset` bytes after the start of the leaf `anchor`.
struct Overlap {
  size_t leaf;
  size_t anchor;
  int64_t offset;

  bool operator==(const Overlap&) const = default;
};

/// A call's arguments, flattened, and the words that stand for all that a plan may assume of them
/// and of the thread's modes. Integers and floats give only their type: see ScalarProgram.
/// One object serves call after call, so that reading a call allocates nothing.
class Signature {
 public:
  /// The arguments must stay where they are for as long as the leaves are used.
  void read(const Subgraph& subgraph, std::span<const c10::IValue> inputs);

  const std::vector<int64_t>& words() const { return words_; }

  /// Each root, followed by its elements if it is a list or a tuple, recursively.
  const std::vector<const c10::IValue*>& leaves() const { return leaves_; }

  /// Matters only to a plan that writes to its inputs, so it is found on demand.
  const std::vector<Overlap>& overlaps();

 private:
  struct Extent {
    uintptr_t begin;
    uintptr_t end;
    size_t leaf;
  };

  void add_modes();
  void add(const c10::IValue& value, bool feeds_read);
  void add_tensor(const at::Tensor& tensor, bool feeds_read);
  void add_elements(c10::ArrayRef<c10::IValue> elements);

  std::vector<int64_t> words_;
  std::vector<const c10::IValue*> roots_;
  std::vector<const c10::IValue*> leaves_;
  std::vector<Extent> extents_;
  std::vector<Overlap> overlaps_;
  bool knows_overlaps_ = false;
};

/// How many threads a call made now may use.
int available_threads();

/// Throws Unsupported if the thread is in a mode in which ops do more than compute.
void require_plain_modes();

/// Throws Unsupported for a tensor that kernels cannot stand in for.
void require_plain(const at::Tensor& tensor);

ir::DType dtype_of(c10::ScalarType type);

/// How many elements lie between a tensor's first and its last, both included.
int64_t span_of(const at::Tensor& tensor);

}  // namespace braid::runtime
