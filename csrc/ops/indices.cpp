#include "ops/indices.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "ops/call.h"
#include "ops/pointwise.h"

namespace braid::ops {
namespace {

Value within(Value index, const Size& size) {
  require(guard(size > 0) || guard_empty(index->shape), "it indexes an empty axis");
  return check_index(index, size);
}

}  // namespace

Value read_index(const Tensor& index) {
  require(index.dtype() == DType::Int64 || index.dtype() == DType::Int32,
          "an index is {}, not an int32 or int64", ir::name_of(index.dtype()));
  return index.read(DType::Int64);
}

Value checked_index(const Tensor& index, const Size& size) {
  return within(read_index(index), size);
}

Value wrapped_index(const Tensor& index, const Size& size) {
  const Value place = read_index(index);
  return within(where(place < 0, place + size, place), size);
}

void require_fits(const Shape& index, const Shape& shape, int64_t free_axis) {
  const auto fits = [&](int64_t axis) {
    return axis == free_axis || guard(index[axis] <= shape[axis]);
  };
  require(
      index.size() == shape.size() && std::ranges::all_of(ir::all_axes(std::ssize(shape)), fits),
      "an index of shape {} does not fit shape {}", index, shape);
}

ir::Indexing along_axis(int64_t axis, int64_t rank) {
  ir::Indexing indexing{{axis}, ir::all_axes(rank)};
  indexing.walks[axis] = -1;
  return indexing;
}

AdvancedIndex::AdvancedIndex(const Tensor& x, const std::vector<Tensor>& tensors) {
  require(std::ssize(tensors) <= x.rank(), "too many indices for rank {}", x.rank());
  Shape common;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (axis < std::ssize(tensors) && tensors[axis]) {
      indices.push_back(wrapped_index(tensors[axis], x.size(axis)));
      indexing.indexed.push_back(axis);
      common = ir::broadcast_shapes(common, tensors[axis].sizes());
    } else {
      indexing.walks.push_back(axis);
    }
  }
  const Axes& indexed = indexing.indexed;
  require(!indexed.empty(), "there is no index");

  // The indices' axes take the place of the indexed ones if those are adjacent, and else come
  // first.
  const bool are_adjacent = indexed.back() - indexed.front() + 1 == std::ssize(indexed);
  const int64_t before = are_adjacent ? indexed.front() : 0;
  const size_t after = indexing.walks.size() - before;
  indexing.walks.insert(indexing.walks.begin() + before, common.size(), -1);

  Geometry walked;
  for (int64_t axis = 0; axis < std::ssize(indexing.walks); ++axis) {
    const int64_t source = indexing.walks[axis];
    walked.sizes.push_back(source < 0 ? common[axis - before] : x.size(source));
    walked.strides.push_back(source < 0 ? 0 : x.strides()[source]);
  }
  std::vector<Geometry> operands = {walked};
  for (size_t k = 0; k < indexed.size(); ++k) {
    Geometry index = geometry_as(tensors[indexed[k]], DType::Int64);
    index.sizes.insert(index.sizes.end(), after, 1);
    index.strides.insert(index.strides.end(), after, 1);
    indices[k] = ir::reshape(indices[k], index.sizes);
    operands.push_back(index);
  }
  shape = walked.sizes;
  strides = elementwise_strides(shape, operands);
}

}  // namespace braid::ops
