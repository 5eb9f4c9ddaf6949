#include "ir/build.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "support/error.h"

namespace braid::ir {
namespace {

Value zeros(Value like, Shape shape) {
  return full(*like->graph, int64_t{0}, like->dtype, std::move(shape));
}

Shape with_size(Shape shape, int64_t axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

}  // namespace

Value input(Graph& graph, int64_t slot, DType dtype, int64_t length) {
  return graph.add(Input{slot}, dtype, {length}, {});
}

Value weight(Graph& graph, const void* data, DType dtype, int64_t length) {
  return graph.add(Weight{data}, dtype, {length}, {});
}

Value iota(Graph& graph, Shape shape) {
  if (numel(shape) <= 1) return full(graph, int64_t{0}, DType::Int64, std::move(shape));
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
  std::erase_if(axes, [&](int64_t axis) { return x->shape[axis] == 1; });
  std::ranges::sort(axes);
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  // A sum starts from +0, so a lone -0 loses its sign.
  if (axes.empty()) return op == Op::Add ? apply(op, {x, zeros(x, {})}) : x;

  Shape shape = x->shape;
  for (const int64_t axis : axes) shape[axis] = 1;
  if (x->numel() == 0) return full(*x->graph, identity_of(op, x->dtype), x->dtype, shape);
  return x->graph->add(Reduce{op, std::move(axes)}, x->dtype, std::move(shape), {x});
}

Value scan(Op op, Value x, int64_t axis) {
  if (x->numel() == 0 || x->shape[axis] == 1) return x;
  return x->graph->add(Scan{op, axis}, x->dtype, x->shape, {x});
}

Value concat(std::vector<Value> pieces, int64_t axis) {
  const Value first = pieces.front();
  Shape shape = with_size(first->shape, axis, 0);
  for (const Value piece : pieces) {
    if (piece->rank() != first->rank() || with_size(piece->shape, axis, shape[axis]) != shape) {
      unsupported("cannot concatenate {} and {} along axis {}", first->shape, piece->shape, axis);
    }
    shape[axis] += piece->shape[axis];
  }
  std::erase_if(pieces, [](Value piece) { return piece->numel() == 0; });
  if (pieces.empty()) return zeros(first, shape);
  if (pieces.size() == 1) return pieces.front();
  return first->graph->add(Concat{axis}, first->dtype, std::move(shape), std::move(pieces));
}

Value pad(Value x, int64_t axis, int64_t before, int64_t after, Scalar fill) {
  const int64_t start = std::max<int64_t>(-before, 0);
  const int64_t kept = x->shape[axis] - start - std::max<int64_t>(-after, 0);
  if (kept < 0) unsupported("padding crops more than the axis holds");
  const auto border = [&](int64_t size) {
    return full(*x->graph, fill, x->dtype, with_size(x->shape, axis, std::max<int64_t>(size, 0)));
  };
  return concat({border(before), slice(x, axis, start, kept), border(after)}, axis);
}

Value gather(Value table, std::vector<Value> indices, Indexing indexing, const Shape& shape) {
  if (numel(shape) == 0) return zeros(table, shape);
  if (table->numel() == 0) unsupported("index into an empty tensor");
  for (Value& index : indices) index = expand(index, shape);
  indices.insert(indices.begin(), table);
  return table->graph->add(Gather{std::move(indexing)}, table->dtype, shape, std::move(indices));
}

Value take(Value table, int64_t axis, Value index) {
  Shape shape;
  Shape index_shape;
  Indexing indexing{.indexed = {axis}};
  for (int64_t d = 0; d < table->rank(); ++d) {
    for (const int64_t size : d == axis ? index->shape : Shape{table->shape[d]}) {
      shape.push_back(size);
      index_shape.push_back(d == axis ? size : 1);
      indexing.walks.push_back(d == axis ? -1 : d);
    }
  }
  return gather(table, {reshape(index, index_shape)}, std::move(indexing), shape);
}

Value copy(Value x) {
  if (x->numel() == 0 || (x->is<Copy>() && x->as<Copy>()->owner == 0)) return x;
  return x->graph->add(Copy{}, x->dtype, x->shape, {x});
}

Value owned_copy(Value x) {
  return x->graph->add(Copy{std::ssize(x->graph->nodes())}, x->dtype, x->shape, {x});
}

Value scatter(Value base, const Geometry& window, Value value, std::vector<Value> indices,
              Indexing indexing, bool accumulate) {
  if (value->numel() == 0) return base;
  if (window.numel() == 0) unsupported("index into an empty tensor");
  for (Value& index : indices) index = expand(index, value->shape);
  indices.insert(indices.begin(), {base, value});
  return base->graph->add(Scatter{window, std::move(indexing), accumulate}, base->dtype,
                          base->shape, std::move(indices));
}

Value argsort(Value x, int64_t count, bool descending, SortMethod method) {
  if (count < 0 || count > x->shape.back()) unsupported("cannot take {} of {}", count, x->shape);
  Shape shape = with_size(x->shape, x->rank() - 1, count);
  if (numel(shape) == 0) return iota(*x->graph, shape);
  return x->graph->add(ArgSort{descending, method}, DType::Int64, std::move(shape),
                       {cast(x, compute_type(x->dtype))});
}

Value matmul(Value a, Value b) {
  const int64_t m = a->shape[a->rank() - 2];
  const int64_t k = a->shape.back();
  const int64_t n = b->shape.back();
  if (b->shape[b->rank() - 2] != k) unsupported("cannot multiply {} by {}", a->shape, b->shape);

  const Shape batch = broadcast_shapes({a->shape.begin(), a->shape.end() - 2},
                                       {b->shape.begin(), b->shape.end() - 2});
  const auto batched = [&](int64_t rows, int64_t columns) {
    Shape shape = batch;
    shape.insert(shape.end(), {rows, columns});
    return shape;
  };
  if (k == 0 || numel(batched(m, n)) == 0) return zeros(a, batched(m, n));
  return a->graph->add(MatMul{}, a->dtype, batched(m, n),
                       {expand(a, batched(m, k)), expand(b, batched(k, n))});
}

Value convolution(Value x, Value w, Window window, const Shape& output_spatial) {
  if (x->rank() != w->rank() || x->shape[1] != w->shape[1] * window.groups ||
      w->shape[0] % window.groups != 0) {
    unsupported("cannot convolve {} with {} in {} groups", x->shape, w->shape, window.groups);
  }
  Shape shape{x->shape[0], w->shape[0]};
  shape.insert(shape.end(), output_spatial.begin(), output_spatial.end());
  if (numel(shape) == 0 || x->numel() == 0) return zeros(x, shape);
  return x->graph->add(Convolution{std::move(window)}, x->dtype, std::move(shape), {x, w});
}

}  // namespace braid::ir
