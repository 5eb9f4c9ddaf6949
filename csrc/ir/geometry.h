#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace braid::ir {

using Shape = std::vector<int64_t>;
using Strides = std::vector<int64_t>;
using Axes = std::vector<int64_t>;  ///< never negative

int64_t numel(std::span<const int64_t> shape);
Strides contiguous_strides(const Shape& shape);

/// Strides that pack `shape` densely with the axes in `order`, outermost first.
Strides dense_strides(const Shape& shape, const Axes& order);

/// 0, 1, ..., rank - 1.
Axes all_axes(int64_t rank);
Axes inverse_permutation(const Axes& order);

/// Throws Unsupported if the shapes do not broadcast.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// A strided window on a flat array: element `i` lies at `offset + dot(i, strides)`. Strides may be
/// zero or negative. The transformations expect valid arguments.
struct Geometry {
  Shape sizes;
  Strides strides;
  int64_t offset = 0;

  static Geometry contiguous(const Shape& shape) { return {shape, contiguous_strides(shape)}; }

  int64_t rank() const { return std::ssize(sizes); }
  int64_t numel() const { return ir::numel(sizes); }

  /// Row-major without gaps. Like the next two, this ignores the offset and axes of size 1.
  bool is_contiguous() const;
  /// Contiguous after some permutation.
  bool is_dense() const;
  /// False only if no two indices share an element.
  bool may_self_overlap() const;

  /// The least and greatest position of a window that is not empty.
  int64_t first() const;
  int64_t last() const;

  /// Axes from the largest stride to the smallest; ties keep their order.
  Axes memory_order() const;

  Geometry permuted(const Axes& order) const;
  Geometry sliced(int64_t axis, int64_t start, int64_t length, int64_t step = 1) const;
  Geometry selected(int64_t axis, int64_t index) const;
  /// The axes in [begin, end), with no offset.
  Geometry axes(int64_t begin, int64_t end) const;
  Geometry expanded(const Shape& shape) const;
  /// The same elements in the same order, in as few axes as possible.
  Geometry coalesced() const;

  bool operator==(const Geometry&) const = default;
};

/// False only if the windows share no element.
bool may_overlap(const Geometry& a, const Geometry& b);

/// `outer` indexes the row-major elements of `inner`. Returns the one window that does both steps,
/// if there is one.
std::optional<Geometry> compose(const Geometry& outer, const Geometry& inner);

/// An axis becomes two, the inner of which has size `factor`.
struct Split {
  int64_t axis;
  int64_t factor;
};

/// Where `compose` fails, a split of one of `outer`'s axes that gets it further.
std::optional<Split> split_to_compose(const Geometry& outer, const Geometry& inner);

Geometry split_axis(Geometry geometry, Split split);

}  // namespace braid::ir
