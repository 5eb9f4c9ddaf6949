#include <fmt/ranges.h>

#include "ir/build.h"
#include "support/error.h"

namespace braid::ir {
namespace {

Geometry whole(Value x) { return Geometry::contiguous(x->shape); }

/// One spelling for each window, so that equal views are one node.
Geometry canonical(Geometry window) {
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    if (same(window.sizes[axis], 1)) window.strides[axis] = 0;
  }
  return window;
}

/// What a read finds after a write, if it sees only what was written.
Value forward_write(Value write, const Geometry& read) {
  const Geometry& written = write->as<Update>()->window;
  const Value value = write->operands[1];
  if (same(read, written)) return value;
  if (!written.is_dense() || !can_assume(read.first() >= written.first()) ||
      !can_assume(read.last() <= written.last())) {
    return {};
  }
  return view(permute(value, written.memory_order()),
              {read.sizes, read.strides, read.offset - written.offset});
}

/// The piece of a concatenation that holds all of a read, viewed directly.
Value forward_concat(Value joined, const Geometry& read) {
  const int64_t axis = joined->as<Concat>()->axis;
  Geometry along{joined->shape, Strides(joined->rank())};
  along.strides[axis] = 1;
  const std::optional<Geometry> coordinates = compose(read, along);
  if (!coordinates) return {};

  const Size first = coordinates->first();
  Size start = 0;
  for (const Value piece : joined->operands) {
    const Size end = start + piece->shape[axis];
    if (!surely(first >= end)) {
      if (!surely(coordinates->last() < end) || !surely(first >= start)) return {};
      const Strides strides = contiguous_strides(piece->shape);
      const auto inside = compose(read, {joined->shape, strides, -start * strides[axis]});
      return inside ? view(piece, *inside) : Value();
    }
    start = end;
  }
  return {};
}

}  // namespace

Value view(Value x, Geometry geometry) {
  Graph& graph = *x->graph;
  if (is_empty(geometry.sizes)) return full(graph, int64_t{0}, x->dtype, geometry.sizes);
  if (const auto number = as_literal(x)) return full(graph, *number, x->dtype, geometry.sizes);
  if (same(geometry.sizes, x->shape) && same(geometry.offset, 0) && geometry.is_contiguous()) {
    return x;
  }

  geometry = canonical(std::move(geometry));
  Value simpler;
  if (const auto* inner = x->as<View>()) {
    if (auto both = compose(geometry, inner->geometry)) simpler = view(x->operands[0], *both);
  } else if (x->is<Update>()) {
    simpler = forward_write(x, geometry);
  } else if (x->is<Concat>()) {
    simpler = forward_concat(x, geometry);
  }
  if (simpler) return simpler;

  Shape shape = geometry.sizes;
  return graph.add(View{std::move(geometry)}, x->dtype, std::move(shape), {x});
}

Value reshape(Value x, const Shape& shape) {
  if (guard(numel(shape) != x->numel())) unsupported("cannot reshape {} to {}", x->shape, shape);
  return view(x, Geometry::contiguous(shape));
}

Value permute(Value x, const Axes& order) { return view(x, whole(x).permuted(order)); }

Value transpose(Value x, int64_t a, int64_t b) {
  Axes order = all_axes(x->rank());
  std::swap(order[a], order[b]);
  return permute(x, order);
}

Value expand(Value x, const Shape& shape) {
  if (same(x->shape, shape)) return x;
  if (!guard_equal(broadcast_shapes(x->shape, shape), shape)) {
    unsupported("cannot expand {} to {}", x->shape, shape);
  }
  return view(x, whole(x).expanded(shape));
}

Value slice(Value x, int64_t axis, const Size& start, const Size& length, const Size& step) {
  return view(x, whole(x).sliced(axis, start, length, step));
}

Value select_index(Value x, int64_t axis, const Size& index) {
  return view(x, whole(x).selected(axis, index));
}

Value unsqueeze(Value x, int64_t axis) {
  Shape shape = x->shape;
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value flip(Value x, int64_t axis) { return slice(x, axis, x->shape[axis] - 1, x->shape[axis], -1); }

Value update(Value base, const Geometry& window, Value value) {
  value = expand(value, window.sizes);
  if (is_empty(window.sizes)) return base;
  return base->graph->add(Update{canonical(window)}, base->dtype, base->shape, {base, value});
}

}  // namespace braid::ir
