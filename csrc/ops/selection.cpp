#include "ops/selection.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "ops/layout.h"

namespace braid::ops {

Size measured_extent(const Call& call) {
  if (!call.has(kExtent)) throw UnknownExtent();
  const Size extent = call[kExtent].size().settled();
  require(guard(extent >= 0), "its data is invalid");
  return extent;
}

Value places_of(Value mask, const Size& count) {
  return ir::argsort(ir::reshape(mask, {mask->numel()}), count, /*descending=*/true);
}

std::vector<Value> unravel(Value places, const Shape& shape) {
  std::vector<Value> coordinates(shape.size(), places);
  if (is_empty(places->shape)) return coordinates;
  for (auto axis = std::ssize(shape) - 1; axis > 0; --axis) {
    coordinates[axis - 1] = coordinates[axis] / shape[axis];
    coordinates[axis] = coordinates[axis] - coordinates[axis - 1] * shape[axis];
  }
  return coordinates;
}

WithoutMasks::WithoutMasks(const Call& call, const Tensor& x, const std::vector<Tensor>& tensors)
    : table(x) {
  require(std::ranges::count_if(tensors, is_mask) <= 1, "there are several masks");
  for (const Tensor& index : tensors) {
    if (!is_mask(index)) {
      indices.push_back(index);
      continue;
    }
    Shape merged = x.sizes();
    const int64_t axis = std::ssize(indices);
    require(index.rank() > 0 && axis + index.rank() <= x.rank() &&
                guard_equal(index.sizes(), {&merged[axis], &merged[axis] + index.rank()}),
            "a mask of shape {} does not fit shape {}", index.sizes(), x.sizes());
    const Value places = places_of(index.read(), measured_extent(call));

    // If the masked axes can be seen as one, that saves a division for each element.
    merged.erase(merged.begin() + axis + 1, merged.begin() + axis + index.rank());
    merged[axis] = index.numel();
    if (const auto strides = view_strides(x.geometry(), merged)) {
      table = x.view({merged, *strides, x.geometry().offset});
      indices.push_back(make_tensor(places));
    } else {
      for (const Value along : unravel(places, index.sizes()))
        indices.push_back(make_tensor(along));
    }
  }
}

}  // namespace braid::ops
