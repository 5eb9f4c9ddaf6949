#include "ops/tensor.h"

#include <algorithm>
#include <utility>

#include <fmt/ranges.h>

#include "ops/call.h"

namespace braid::ops {
namespace {

/// `value`, rearranged so that its row-major order is that of the dense `window`.
Value in_memory_order(Value value, const Geometry& window) {
  return window.is_contiguous() ? value : ir::permute(value, dense_order(window).value());
}

/// Spells the strides of a dense window as products of its own sizes. They may have come from an
/// operand whose sizes are only guarded to be equal, and then later passes would see gaps.
void respell_strides(Geometry& window) {
  if (window.is_contiguous()) return;
  const std::optional<Axes> order = dense_order(window);
  invariant(order.has_value(), "a new tensor has dense strides");
  const Strides packed = ir::dense_strides(window.sizes, *order);
  for (const int64_t axis : *order)
    if (!same(window.sizes[axis], 1)) window.strides[axis] = packed[axis];
}

}  // namespace

void Storage::write(const Geometry& window, Value value) {
  begin_write(value);
  if (kind_ == Kind::Fresh && surely(window.numel() == contents_->numel()) && is_dense(window)) {
    const Value old = std::exchange(contents_, in_memory_order(value, window));
    // To autograd, what was overwritten has a gradient of zero, and is not unused.
    if (old->needs_gradient) contents_ = ir::with_gradient(contents_, {contents_, old}, nullptr);
    owns_contents_ = false;
  } else {
    contents_ = ir::update(writable_contents(), window, value);
  }
}

void Storage::scatter(const Geometry& window, Value value, std::vector<Value> indices,
                      ir::Indexing indexing, ir::Fold fold) {
  begin_write(value);
  contents_ = ir::scatter(writable_contents(), window, value, std::move(indices),
                          std::move(indexing), fold);
}

void Storage::begin_write(Value value) {
  require(!holds_variable_, "writes to an input that requires a gradient");
  require(!is_view_ || !value->needs_gradient,
          "writes what needs a gradient to a view from outside");
  is_written_ = true;
}

Value Storage::writable_contents() {
  require(kind_ != Kind::Constant, "writes to a constant of the graph");
  if (kind_ == Kind::Input || std::exchange(owns_contents_, true)) return contents_;
  return ir::owned_copy(contents_);
}

Tensor::Tensor(std::shared_ptr<Storage> storage, Geometry geometry, int64_t source)
    : state_(std::make_shared<State>(State{std::move(storage), std::move(geometry), source})) {
  state_->geometry.sizes = checked_shape(sizes());
}

Size Tensor::size(int64_t dim) const {
  require(rank() > 0, "a 0-dim tensor has no size along dim {}", dim);
  return sizes()[wrap_axis(dim, rank())];
}

void Tensor::make_variable() const {
  require(!is_empty() && has_distinct_elements(geometry()),
          "a tensor that requires a gradient is empty, or its elements share memory");
  storage()->mark_as_variable();
  state_->is_variable = true;
  state_->is_detached = false;
  state_->base = nullptr;
}

Tensor Tensor::base() const {
  Tensor base;
  base.state_ = state_->base;
  return base;
}

Value Tensor::memory() const {
  const Value source = state_->base ? base().memory() : storage()->contents();
  if (!source->needs_gradient && !is_variable()) return source;
  Value& memory = state_->memory;
  if (!memory || memory->operands[0] != source) {
    memory = is_variable()   ? ir::variable(source)
             : is_detached() ? ir::without_gradient(source)
                             : ir::with_gradient_of(source, source);
  }
  return memory;
}

Value Tensor::read() const {
  const Value contents = memory();
  if (is_empty()) return ir::full(*contents->graph, int64_t{0}, dtype(), sizes());
  return ir::view(contents, geometry());
}

void Tensor::write(Value value) const {
  require(guard_equal(ir::broadcast_shapes(sizes(), value->shape), sizes()),
          "cannot store shape {} into {}", value->shape, sizes());
  if (is_empty()) return;
  require_writable(value);
  storage()->write(geometry(), ir::expand(ir::cast(value, dtype()), sizes()));
}

void Tensor::scatter(Value value, std::vector<Value> indices, ir::Indexing indexing,
                     ir::Fold fold) const {
  if (guard_empty(value->shape)) return;
  require(!is_empty(), "indexes an empty tensor");
  require_writable(value);
  storage()->scatter(geometry(), value, std::move(indices), std::move(indexing), fold);
}

void Tensor::require_writable(Value value) const {
  require(has_distinct_elements(geometry()), "writes to a tensor whose elements share memory");
  require(!is_detached() || !(value->needs_gradient || storage()->contents()->needs_gradient),
          "writes through a detached tensor, where a gradient is needed");
}

Tensor Tensor::view(Geometry geometry) const {
  Tensor result(storage(), std::move(geometry), source());
  result.state_->is_detached = is_detached();
  if (needs_gradient()) result.state_->base = state_;
  return result;
}

Tensor Tensor::detach() const {
  Tensor result = view(geometry());
  result.state_->is_detached = true;
  result.state_->base = nullptr;
  return result;
}

Tensor make_tensor(Value value) { return make_tensor(value, strides_for(value->shape)); }

Tensor make_tensor(Value value, Strides strides) {
  Geometry geometry{checked_shape(value->shape), std::move(strides)};
  respell_strides(geometry);
  const Value contents = in_memory_order(ir::expand(value, geometry.sizes), geometry);
  return {std::make_shared<Storage>(Storage::Kind::Fresh, contents), std::move(geometry)};
}

bool has_distinct_elements(const Geometry& window) {
  return !window.may_self_overlap() || is_dense(window);
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  return a.storage() == b.storage() && ir::may_overlap(a.geometry(), b.geometry());
}

void require_no_partial_overlap(const Tensor& written, const Tensor& source) {
  const auto& [sizes, strides, offset] = written.geometry();
  const auto coincide = [&] {
    return guard_equal(sizes, source.sizes()) && guard_equal(strides, source.strides()) &&
           guard(offset == source.geometry().offset);
  };
  require(!may_overlap(written, source) || coincide(),
          "the tensor being written overlaps another operand");
}

Shape checked_shape(Shape shape) {
  // Leaves room to multiply a count by the size of an element and to add offsets, within int64.
  constexpr int64_t kMostElements = int64_t{1} << 56;
  constexpr size_t kMostAxes = 64;  // Many of eager's ops stop here too.
  require(shape.size() <= kMostAxes, "rank {} is above {}", shape.size(), kMostAxes);
  Size elements = 1;
  for (Size& size : shape) {
    size = size.settled();
    require(guard(size >= 0), "shape {} has a negative size", shape);
    if (same(size, 0)) continue;
    elements *= size;
    require(guard(elements <= kMostElements), "shape {} is too large", shape);
  }
  return shape;
}

int64_t wrap_axis(int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  require(dim >= -count && dim < count, "dim {} is out of range for rank {}", dim, rank);
  return dim < 0 ? dim + count : dim;
}

Axes wrap_axes(const std::vector<int64_t>& dims, int64_t rank) {
  Axes axes;
  for (const int64_t dim : dims) {
    const int64_t axis = wrap_axis(dim, rank);
    require(std::ranges::count(axes, axis) == 0, "dim {} is named twice", dim);
    axes.push_back(axis);
  }
  return axes;
}

}  // namespace braid::ops
