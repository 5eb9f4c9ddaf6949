#include "ops/views.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "ops/call.h"

namespace braid::ops {

Tensor slice(const Tensor& x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  const int64_t size = x.size(dim);
  const int64_t axis = wrap_axis(dim, x.rank());
  require(step > 0 && step <= INT32_MAX, "step {} is out of range", step);
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, size);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, start, size);
  return x.view(x.geometry().sliced(axis, start, (end - start + step - 1) / step, step));
}

Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length) {
  const int64_t size = x.size(dim);
  const int64_t first = start < 0 ? start + size : start;
  require(first >= 0 && length >= 0 && first <= size - length,
          "{} elements from {} do not lie within size {}", length, start, size);
  return slice(x, dim, first, first + length);
}

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  const int64_t size = x.size(dim);
  require(index >= -size && index < size, "index {} is out of range for size {}", index, size);
  return x.view(x.geometry().selected(wrap_axis(dim, x.rank()), index < 0 ? index + size : index));
}

Tensor diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  const Axes axes = wrap_axes({dim1, dim2}, x.rank());
  require(offset > INT32_MIN && offset < INT32_MAX, "offset {} is out of range", offset);
  const int64_t row = std::max<int64_t>(-offset, 0);
  const int64_t column = std::max<int64_t>(offset, 0);
  const int64_t length = std::max<int64_t>(std::min(x.size(dim1) - row, x.size(dim2) - column), 0);
  const int64_t row_stride = x.strides()[axes[0]];
  const int64_t column_stride = x.strides()[axes[1]];

  Geometry result =
      x.geometry().selected(std::ranges::max(axes), 0).selected(std::ranges::min(axes), 0);
  if (length > 0) result.offset += row * row_stride + column * column_stride;
  result.sizes.push_back(length);
  result.strides.push_back(row_stride + column_stride);
  return x.view(std::move(result));
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  const int64_t axis = wrap_axis(dim, x.rank() + 1);
  Geometry result = x.geometry();
  const int64_t stride = axis < x.rank() ? result.sizes[axis] * result.strides[axis] : 1;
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
    if (shape[axis] == result.sizes[place] || (shape[axis] == -1 && axis >= added)) continue;
    require(result.sizes[place] == 1, "cannot expand {} to {}", x.sizes(), shape);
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
  if (x.numel() == 0 || x.geometry().is_dense() || std::ranges::count(x.strides(), 0) > 0)
    return clone(x);
  // Eager keeps even the gaps between the elements.
  const Value contents = x.storage()->contents();
  return {std::make_shared<Storage>(Storage::Kind::Fresh, contents), x.geometry()};
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  const Shape sizes = infer_shape(shape, x.numel());
  if (const auto strides = view_strides(x.geometry(), sizes))
    return x.view({sizes, *strides, x.geometry().offset});
  return make_tensor(ir::reshape(x.read(), sizes));
}

Shape infer_shape(Shape shape, int64_t numel) {
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    const int64_t others = ir::numel(checked_shape(shape));
    require(others > 0, "the size -1 is ambiguous beside a size 0");
    *open = numel / others;
  }
  require(ir::numel(checked_shape(shape)) == numel, "shape {} does not hold {} elements", shape,
          numel);
  return shape;
}

}  // namespace braid::ops
