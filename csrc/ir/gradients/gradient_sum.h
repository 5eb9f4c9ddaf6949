#pragma once

#include <vector>

#include "ir/graph.h"

namespace braid::ir {

/// The gradient of one value, as its users add to it. Terms that cover only a part of the value are
/// put together at the end, so that k slices cost one pass over it and not k.
class GradientSum {
 public:
  explicit GradientSum(Value of) : of_(of) {}

  /// The term has the value's shape, or a broadcast of it.
  void add(Value term);
  /// The term is the gradient of `view(value, window)`.
  void add(Geometry window, Value term);
  /// The term is the gradient of `gather(value, indices, indexing)`.
  void add(std::vector<Value> indices, Indexing indexing, Value term);
  /// Takes over the terms of a value that has the same shape.
  void add(const GradientSum& other);

  bool is_zero() const { return !whole_ && parts_.empty() && scattered_.empty(); }
  /// Halves have gradients in float32.
  Value total() const;

 private:
  struct Part {
    Geometry window;  ///< it has no element twice, and its strides fall
    Value term;
  };
  struct Scattered {
    Geometry table;
    std::vector<Value> indices;
    Indexing indexing;
    Value term;
  };

  void add_overlapping(const Geometry& window, Value term);
  Value zeros(const Shape& shape) const;
  Value parts_side_by_side() const;

  Value of_;
  Value whole_;
  std::vector<Part> parts_;
  std::vector<Scattered> scattered_;
};

}  // namespace braid::ir
