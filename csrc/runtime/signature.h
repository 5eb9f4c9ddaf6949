#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/modes.h"
#include "runtime/subgraph.h"
#include "runtime/tensors.h"

namespace braid::runtime {

/// A leaf that shares memory with others lies `offset` bytes after the start of the leaf `anchor`.
struct Overlap {
  size_t leaf;
  size_t anchor;
  int64_t offset;

  bool operator==(const Overlap&) const = default;
};

/// A call as a plan's guards see it. Its leaves are the arguments, flattened. Its words are what a
/// plan fixes: their types, the lengths of lists, and each tensor's dtype, rank and layout. Its
/// extents and scalars may differ among the calls of one plan. One object serves call after call,
/// so that reading a call allocates nothing.
class Signature {
 public:
  /// The arguments must stay where they are for as long as the leaves are used.
  void read(const Subgraph& subgraph, std::span<const c10::IValue> inputs,
            std::span<const Subgraph::Weight> unpacked_weights);

  const Modes& modes() const { return modes_; }
  const std::vector<int64_t>& words() const { return words_; }
  /// The values of a plan's first symbols: each tensor's free extents, and then its free strides.
  const std::vector<int64_t>& extents() const { return extents_; }
  /// The bits of each leaf that is an integer or a float.
  const std::vector<int64_t>& scalars() const { return scalars_; }

  /// Whether the tensor is taken for a model's weight, none of whose sizes is free.
  bool is_weight(const c10::TensorImpl& tensor, Subgraph::Use use) const {
    return use.is_held || (!modes_.is_grad_enabled && requires_grad(tensor));
  }

  const std::vector<const c10::IValue*>& roots() const { return roots_; }

  /// Each root, followed by its elements if it is a list or a tuple, recursively. The unpacked
  /// weights come last.
  const std::vector<const c10::IValue*>& leaves() const { return leaves_; }

  /// Matters only to a plan that writes to its inputs, so it is found on demand.
  const std::vector<Overlap>& overlaps();

 private:
  struct Span {
    uintptr_t begin;
    uintptr_t end;
    size_t leaf;
  };

  void add(const c10::IValue& value, Subgraph::Use use);
  void add_tensor(const at::Tensor& tensor, Subgraph::Use use);
  void add_free_geometry(c10::IntArrayRef sizes, c10::IntArrayRef strides);
  void add_elements(c10::ArrayRef<c10::IValue> elements);

  Modes modes_{};
  std::vector<int64_t> words_;
  std::vector<int64_t> extents_;
  std::vector<int64_t> scalars_;
  std::vector<const c10::IValue*> roots_;
  std::vector<const c10::IValue*> leaves_;
  std::vector<Span> spans_;
  std::vector<Overlap> overlaps_;
  bool knows_overlaps_ = false;
};

}  // namespace braid::runtime
