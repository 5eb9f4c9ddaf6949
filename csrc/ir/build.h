#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

// Constructors for every kind of node. They infer shapes, broadcast, and simplify as they go: views
// compose, a read of a window just written is the value written, and an empty result is a Literal.
// They never promote dtypes. Shapes that do not fit throw Unsupported, and sizes that must be equal
// are guarded to be.
//
// Views, elementwise work, concatenations, copies and updates may be empty in some of a plan's
// calls and not in others, as the ragged end of a matrix is. The other kinds guard which it is.

namespace braid::ir {

// Leaves.
Value input(Graph& graph, int64_t slot, DType dtype, const Size& length);
Value weight(Graph& graph, const void* data, DType dtype, int64_t length);
Value full(Graph& graph, Scalar value, DType dtype, Shape shape = {});
/// A 0-dim literal of `like`'s dtype.
Value literal_like(Value like, Scalar value);
/// A 0-dim value that holds a size.
Value number(Graph& graph, const Size& size, DType dtype = DType::Int64);
Value number_like(Value like, const Size& size);
Value iota(Graph& graph, Shape shape);
/// Each element's coordinate along `axis`, as int64.
Value coordinate(Graph& graph, const Shape& shape, int64_t axis);
/// The number that fills `x`, if it is a Literal.
std::optional<Scalar> as_literal(Value x);

// Views.
Value view(Value x, Geometry geometry);
Value reshape(Value x, const Shape& shape);
Value permute(Value x, const Axes& order);
Value transpose(Value x, int64_t a, int64_t b);
Value expand(Value x, const Shape& shape);
Value slice(Value x, int64_t axis, const Size& start, const Size& length, const Size& step = 1);
Value select_index(Value x, int64_t axis, const Size& index);
Value unsqueeze(Value x, int64_t axis);
Value flip(Value x, int64_t axis);

// Elementwise work; "ir/formula.h" gives it operators and names.
Value apply(Op op, std::vector<Value> operands);
Value cast(Value x, DType dtype);
/// By Cast or Quantize.
Value convert(Op op, Value x, DType dtype);

/// Keeps the reduced axes with size 1. Long float32 sums accumulate in float64, and a fold over
/// no elements is the op's identity.
Value reduce(Op op, Value x, Axes axes);
Value scan(Op op, Value x, int64_t axis);
/// The identity of Add, Mul, Min or Max.
Scalar identity_of(Op op, DType dtype);

Value concat(std::vector<Value> pieces, int64_t axis);
/// Adds `fill` at both ends of an axis; a negative amount crops. A value is broadcast to each end.
Value pad(Value x, int64_t axis, const Size& before, const Size& after, Value fill);
Value pad(Value x, int64_t axis, const Size& before, const Size& after, Scalar fill);

/// The indices are broadcast to `shape`. Wrap those that come from data in Op::CheckIndex.
Value gather(Value table, std::vector<Value> indices, Indexing indexing, const Shape& shape);
/// As eager's index_select: the axes of `index` take the place of `axis`.
Value take(Value table, int64_t axis, Value index);

Value copy(Value x);
/// A copy that may be written to.
Value owned_copy(Value x);
/// `value` is broadcast to the window.
Value update(Value base, const Geometry& window, Value value);
/// `value` has the shape being walked, and the indices are broadcast to it.
Value scatter(Value base, const Geometry& window, Value value, std::vector<Value> indices,
              Indexing indexing, Fold fold = {});

Value argsort(Value x, const Size& count, bool descending, SortMethod method = SortMethod::Stable);

/// `factors` may be null.
Value bag_sum(Value table, Value indices, Value starts, Value ends, Value factors = {});

/// Both operands have rank 2 or more, and their batch axes broadcast.
Value matmul(Value a, Value b);
Value convolution(Value x, Value w, Window window, const Shape& output_spatial);

}  // namespace braid::ir
