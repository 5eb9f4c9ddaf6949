#pragma once

#include <c10/util/ArrayRef.h>

// Which of a tensor's sizes and strides a plan leaves free. The answers depend on the call alone,
// so a call always gets the same plan, whichever came before it.

namespace braid::runtime {

/// Empty axes and those of one element change what a program does. Up to four on an inner axis are
/// most often colours or coordinates, which kernels shuffle if they know how many there are.
inline bool is_free_extent(c10::IntArrayRef sizes, size_t axis) {
  constexpr int64_t kMostComponents = 4;
  return sizes[axis] > (axis == 0 ? 1 : kMostComponents);
}

// A stride is one of these, or else it steps over the whole of the axis that it names.
constexpr int64_t kZeroStride = -1;
constexpr int64_t kUnitStride = -2;
constexpr int64_t kFreeStride = -3;

inline int64_t stride_rule(c10::IntArrayRef sizes, c10::IntArrayRef strides, size_t axis) {
  const int64_t stride = strides[axis];
  if (stride == 0 || stride == 1) return stride == 0 ? kZeroStride : kUnitStride;
  // The search starts where a contiguous tensor has its answer.
  for (size_t step = 1; step < sizes.size(); ++step) {
    const size_t inner = axis + step - (axis + step < sizes.size() ? 0 : sizes.size());
    if (sizes[inner] > 1 && sizes[inner] * strides[inner] == stride) {
      return static_cast<int64_t>(inner);
    }
  }
  return kFreeStride;
}

}  // namespace braid::runtime
