#include "ops/views.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "ops/call.h"

namespace braid::ops {

Tensor slice(const Tensor& x, int64_t dim, const Size& start, const Size& end, const Size& step) {
  const Size size = x.size(dim);
  require(guard(step > 0) && guard(step <= INT32_MAX), "step {} is out of range", step);
  const auto clamped = [&](const Size& place) {
    return guard(place < 0) ? max(place + size, 0) : min(place, size);
  };
  const Size first = clamped(start);
  const Size length = ceil_div(max(clamped(end) - first, 0), step);
  return x.view(x.geometry().sliced(wrap_axis(dim, x.rank()), first, length, step));
}

Tensor narrow(const Tensor& x, int64_t dim, const Size& start, const Size& length) {
  const Size size = x.size(dim);
  const Size first = guard(start < 0) ? start + size : start;
  require(guard(first >= 0) && guard(length >= 0) && guard(first <= size - length),
          "{} elements from {} do not lie within size {}", length, start, size);
  return x.view(x.geometry().sliced(wrap_axis(dim, x.rank()), first, length));
}

Tensor select(const Tensor& x, int64_t dim, const Size& index) {
  const Size size = x.size(dim);
  const Size place = guard(index < 0) ? index + size : index;
  require(guard(place >= 0) && guard(place < size), "index {} is out of range for size {}", index,
          size);
  return x.view(x.geometry().selected(wrap_axis(dim, x.rank()), place));
}

Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  const Axes axes = wrap_axes({dim1, dim2}, x.rank());
  require(offset > INT32_MIN && offset < INT32_MAX, "offset {} is out of range", offset);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  const Size length = max(min(x.size(dim1) - row, x.size(dim2) - column), 0);
  const Size row_stride = x.strides()[axes[0]];
  const Size column_stride = x.strides()[axes[1]];

  Geometry result =
      x.geometry().selected(std::ranges::max(axes), 0).selected(std::ranges::min(axes), 0);
  if (guard(length > 0)) result.offset += row * row_stride + column * column_stride;
  result.sizes.push_back(length);
  result.strides.push_back(row_stride + column_stride);
  return x.view(std::move(result));
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  const int64_t axis = wrap_axis(dim, x.rank() + 1);
  Geometry result = x.geometry();
  const Size stride = axis < x.rank() ? result.sizes[axis] * result.strides[axis] : 1;
  result.sizes.insert(result.sizes.begin() + axis, 1);
  result.strides.insert(result.strides.begin() + axis, stride);
  return x.view(std::move(result));
}

Tensor permute(const Tensor& x, const std::vector<int64_t>& dims) {
  require(std::ssize(dims) == x.rank(), "{} does not permute rank {}", dims, x.rank());
  return x.view(x.geometry().permuted(wrap_axes(dims, x.rank())));
}

Tensor transpose(const Tensor& x, int64_t dim0, int64_t dim1) {
  const int64_t a = wrap_axis(dim0, x.rank());
  const int64_t b = wrap_axis(dim1, x.rank());
  Axes order = ir::all_axes(x.rank());
  if (a != b) std::swap(order[a], order[b]);
  return permute(x, order);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  require(std::ssize(shape) >= x.rank(), "cannot expand {} to {}", x.sizes(), shape);
  if (x.rank() == 0) return x.view({shape, Strides(shape.size(), 0), x.geometry().offset});

  Geometry result = x.geometry();
  const int64_t added = std::ssize(shape) - x.rank();
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (axis < added) {
      result.strides.insert(result.strides.begin(), result.sizes[0] * result.strides[0]);
      result.sizes.insert(result.sizes.begin(), 1);
    }
    const int64_t place = std::max<int64_t>(axis - added, 0);
    if (guard(shape[axis] == result.sizes[place]) || (axis >= added && guard(shape[axis] == -1)))
      continue;
    require(same(result.sizes[place], 1), "cannot expand {} to {}", x.sizes(), shape);
    result.sizes[place] = shape[axis];
    result.strides[place] = 0;
  }
  return x.view(std::move(result));
}

Tensor contiguous(const Tensor& x, MemoryFormat format) {
  return is_contiguous(x, format) ? x : clone(x, format);
}

Tensor clone(const Tensor& x, MemoryFormat format) {
  return make_tensor(x.read(), strides_like(x, format));
}

Tensor clone_for_writing(const Tensor& x) {
  const auto is_zero = [](const Size& stride) { return guard(stride == 0); };
  if (is_dense(x.geometry()) || std::ranges::any_of(x.strides(), is_zero)) return clone(x);
  // Eager keeps even the gaps between the elements.
  return {std::make_shared<Storage>(Storage::Kind::Fresh, x.memory()), x.geometry()};
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape sizes = infer_shape(shape, x.numel());
  if (const auto strides = view_strides(x.geometry(), sizes))
    return x.view({sizes, *strides, x.geometry().offset});
  return make_tensor(ir::reshape(x.read(), sizes));
}

Shape infer_shape(Shape shape, const Size& numel) {
  const auto is_open = [](const Size& size) { return guard(size == -1); };
  if (const auto open = std::ranges::find_if(shape, is_open); open != shape.end()) {
    *open = 1;
    const Shape others = checked_shape(shape);
    require(!is_empty(others), "the size -1 is ambiguous beside a size 0");
    *open = numel / ir::numel(others);
  }
  shape = checked_shape(std::move(shape));
  require(guard(ir::numel(shape) == numel), "shape {} does not hold {} elements", shape, numel);
  return shape;
}

}  // namespace braid::ops
