#include "ir/build.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "support/error.h"

namespace braid::ir {
namespace {

Value zeros(Value like, Shape shape) {
  return full(*like->graph, int64_t{0}, like->dtype, std::move(shape));
}

Shape with_size(Shape shape, int64_t axis, const Size& size) {
  shape[axis] = size;
  return shape;
}

}  // namespace

Value input(Graph& graph, int64_t slot, DType dtype, const Size& length) {
  return graph.add(Input{slot}, dtype, {length}, {});
}

Value weight(Graph& graph, const void* data, DType dtype, int64_t length) {
  return graph.add(Weight{data}, dtype, {length}, {});
}

Value number(Graph& graph, const Size& size, DType dtype) {
  if (const auto constant = size.constant()) return full(graph, *constant, dtype);
  return cast(graph.add(Number{size}, DType::Int64, {}, {}), dtype);
}

Value number_like(Value like, const Size& size) { return number(*like->graph, size, like->dtype); }

Value iota(Graph& graph, Shape shape) {
  if (surely(numel(shape) <= 1)) return full(graph, int64_t{0}, DType::Int64, std::move(shape));
  return graph.add(Iota{}, DType::Int64, std::move(shape), {});
}

Value coordinate(Graph& graph, const Shape& shape, int64_t axis) {
  return view(iota(graph, {shape[axis]}), {shape, with_size(Strides(shape.size()), axis, 1)});
}

Scalar identity_of(Op op, DType dtype) {
  if (op == Op::Min) return highest(dtype);
  if (op == Op::Max) return lowest(dtype);
  return convert(int64_t{op == Op::Mul ? 1 : 0}, dtype);
}

Value reduce(Op op, Value x, Axes axes) {
  std::erase_if(axes, [&](int64_t axis) { return same(x->shape[axis], 1); });
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  // A sum starts from +0, so a lone -0 loses its sign.
  if (axes.empty()) return op == Op::Add ? apply(op, {x, zeros(x, {})}) : x;

  Shape shape = x->shape;
  for (const int64_t axis : axes) shape[axis] = 1;
  if (guard_empty(x->shape)) return full(*x->graph, identity_of(op, x->dtype), x->dtype, shape);
  return x->graph->add(Reduce{op, std::move(axes)}, x->dtype, std::move(shape), {x});
}

Value scan(Op op, Value x, int64_t axis) {
  if (guard_empty(x->shape) || same(x->shape[axis], 1)) return x;
  return x->graph->add(Scan{op, axis}, x->dtype, x->shape, {x});
}

Value concat(std::vector<Value> pieces, int64_t axis) {
  const Value first = pieces.front();
  Shape shape = with_size(first->shape, axis, 0);
  for (const Value piece : pieces) {
    if (piece->rank() != first->rank() ||
        !guard_equal(with_size(piece->shape, axis, shape[axis]), shape)) {
      unsupported("cannot concatenate {} and {} along axis {}", first->shape, piece->shape, axis);
    }
    for (int64_t d = 0; d < first->rank(); ++d) {
      shape[d] = d == axis ? shape[d] + piece->shape[d] : simpler_of(shape[d], piece->shape[d]);
    }
  }
  std::erase_if(pieces, [](Value piece) { return is_empty(piece->shape); });
  for (Value& piece : pieces) piece = expand(piece, with_size(shape, axis, piece->shape[axis]));
  if (pieces.empty()) return zeros(first, shape);
  if (pieces.size() == 1) return pieces.front();
  return first->graph->add(Concat{axis}, first->dtype, std::move(shape), std::move(pieces));
}

Value pad(Value x, int64_t axis, const Size& before, const Size& after, Scalar fill) {
  return pad(x, axis, before, after, literal_like(x, fill));
}

Value pad(Value x, int64_t axis, const Size& before, const Size& after, Value fill) {
  const auto cropped = [](const Size& amount) { return guard(amount < 0) ? -amount : Size(0); };
  const Size start = cropped(before);
  const Size kept = x->shape[axis] - start - cropped(after);
  if (guard(kept < 0)) unsupported("padding crops more than the axis holds");
  const auto border = [&](const Size& amount) {
    return expand(fill, with_size(x->shape, axis, amount + cropped(amount)));
  };
  return concat({border(before), slice(x, axis, start, kept), border(after)}, axis);
}

Value gather(Value table, std::vector<Value> indices, Indexing indexing, const Shape& shape) {
  if (guard_empty(shape)) return zeros(table, shape);
  if (guard_empty(table->shape)) unsupported("index into an empty tensor");
  for (Value& index : indices) index = expand(index, shape);
  indices.insert(indices.begin(), table);
  return table->graph->add(Gather{std::move(indexing)}, table->dtype, shape, std::move(indices));
}

Value take(Value table, int64_t axis, Value index) {
  Shape shape;
  Shape index_shape;
  Indexing indexing{.indexed = {axis}};
  for (int64_t d = 0; d < table->rank(); ++d) {
    for (const Size& size : d == axis ? index->shape : Shape{table->shape[d]}) {
      shape.push_back(size);
      index_shape.push_back(d == axis ? size : Size(1));
      indexing.walks.push_back(d == axis ? -1 : d);
    }
  }
  return gather(table, {reshape(index, index_shape)}, std::move(indexing), shape);
}

Value copy(Value x) {
  if (is_empty(x->shape) || (x->is<Copy>() && !is_owned_copy(x))) return x;
  return x->graph->add(Copy{}, x->dtype, x->shape, {x});
}

Value owned_copy(Value x) {
  return x->graph->add(Copy{std::ssize(x->graph->nodes())}, x->dtype, x->shape, {x});
}

Value scatter(Value base, const Geometry& window, Value value, std::vector<Value> indices,
              Indexing indexing, Fold fold) {
  if (guard_empty(value->shape)) return base;
  if (guard_empty(window.sizes)) unsupported("index into an empty tensor");
  for (Value& index : indices) index = expand(index, value->shape);
  indices.insert(indices.begin(), {base, value});
  return base->graph->add(Scatter{window, std::move(indexing), fold}, base->dtype, base->shape,
                          std::move(indices));
}

Value argsort(Value x, const Size& count, bool descending, SortMethod method) {
  if (guard(count < 0) || guard(count > x->shape.back())) {
    unsupported("cannot take {} of {}", count, x->shape);
  }
  Shape shape = with_size(x->shape, x->rank() - 1, count);
  if (guard_empty(shape)) return full(*x->graph, int64_t{0}, DType::Int64, shape);
  return x->graph->add(ArgSort{descending, method}, DType::Int64, std::move(shape),
                       {cast(x, compute_type(x->dtype))});
}

Value bag_sum(Value table, Value indices, Value starts, Value ends, Value factors) {
  const Shape shape{starts->numel(), table->shape[1].fixed()};
  const DType type = compute_type(table->dtype);
  if (guard_empty(shape) || guard_empty(indices->shape))
    return full(*table->graph, 0.0, type, shape);
  std::vector operands{expand(table, {table->shape[0], shape[1]}), indices, starts,
                       expand(ends, starts->shape)};
  if (factors) operands.push_back(expand(factors, indices->shape));
  return table->graph->add(BagSum{}, type, shape, std::move(operands));
}

Value matmul(Value a, Value b) {
  if (guard(a->shape.back() != b->shape[b->rank() - 2])) {
    unsupported("cannot multiply {} by {}", a->shape, b->shape);
  }
  const Size m = a->shape[a->rank() - 2];
  const Size k = simpler_of(a->shape.back(), b->shape[b->rank() - 2]);
  const Size n = b->shape.back();

  const Shape batch = broadcast_shapes({a->shape.begin(), a->shape.end() - 2},
                                       {b->shape.begin(), b->shape.end() - 2});
  const auto batched = [&](const Size& rows, const Size& columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  const DType type = is_byte(a->dtype) ? DType::Int32 : a->dtype;
  if (guard_empty(batched(m, n)) || guard(k == 0)) return full(*a->graph, 0, type, batched(m, n));
  return a->graph->add(MatMul{}, type, batched(m, n),
                       {expand(a, batched(m, k)), expand(b, batched(k, n))});
}

Value convolution(Value x, Value w, Window window, const Shape& output_spatial) {
  // Every algorithm is built round the filter's sizes, so a plan has them as constants.
  w = expand(w, as_sizes(fixed(w->shape)));
  if (x->rank() != w->rank() || guard(x->shape[1] != w->shape[1] * window.groups) ||
      guard(w->shape[0] % window.groups != 0)) {
    unsupported("cannot convolve {} with {} in {} groups", x->shape, w->shape, window.groups);
  }
  Shape shape{x->shape[0], w->shape[0]};
  shape.insert(shape.end(), output_spatial.begin(), output_spatial.end());
  if (guard_empty(shape) || guard_empty(x->shape)) return zeros(x, shape);
  x = expand(x, with_size(x->shape, 1, w->shape[1] * window.groups));
  return x->graph->add(Convolution{std::move(window)}, x->dtype, std::move(shape), {x, w});
}

}  // namespace braid::ir
