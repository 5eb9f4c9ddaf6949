#pragma once

#include <cstdint>
#include <optional>

#include "ir/shape.h"

namespace braid::ir {

/// A strided window on a flat array: element `i` lies at `offset + dot(i, strides)`. Strides may be
/// zero or negative. The transformations expect valid arguments.
///
/// The questions below are an optimiser's: one answer is certain, and the other may only mean that
/// the sizes' expressions do not show it.
struct Geometry {
  Shape sizes;
  Strides strides;
  Size offset = 0;

  static Geometry contiguous(const Shape& shape) { return {shape, contiguous_strides(shape)}; }

  int64_t rank() const { return std::ssize(sizes); }
  Size numel() const { return ir::numel(sizes); }

  /// True only if row-major without gaps. Like the next two, this ignores the offset and axes of
  /// size 1.
  bool is_contiguous() const;
  /// True only if contiguous after some permutation.
  bool is_dense() const;
  /// False only if no two indices share an element.
  bool may_self_overlap() const;

  /// The least and greatest position of a window that is not empty.
  Size first() const;
  Size last() const;

  /// Axes from the largest stride to the smallest at typical sizes; ties keep their order.
  Axes memory_order() const;

  Geometry permuted(const Axes& order) const;
  Geometry sliced(int64_t axis, const Size& start, const Size& length, const Size& step = 1) const;
  Geometry selected(int64_t axis, const Size& index) const;
  /// The axes in [begin, end), with no offset.
  Geometry axes(int64_t begin, int64_t end) const;
  Geometry expanded(const Shape& shape) const;
  /// The same elements in the same order, in as few axes as possible.
  Geometry coalesced() const;
};

bool same(const Geometry& a, const Geometry& b);

/// False only if the windows share no element.
bool may_overlap(const Geometry& a, const Geometry& b);

/// `outer` indexes the row-major elements of `inner`. Returns the one window that does both steps,
/// if it finds one.
std::optional<Geometry> compose(const Geometry& outer, const Geometry& inner);

/// An axis becomes two, the inner of which has size `factor`.
struct Split {
  int64_t axis;
  Size factor;
};

/// Where `compose` fails, a split of one of `outer`'s axes that gets it further.
std::optional<Split> split_to_compose(const Geometry& outer, const Geometry& inner);

/// The axis's size is an exact multiple of the factor.
Geometry split_axis(Geometry geometry, const Split& split);

}  // namespace braid::ir
