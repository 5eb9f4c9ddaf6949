#include "ops/families.h"
#include "ops/indices.h"
#include "ops/reduction.h"
#include "ops/selection.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

Argument embedding(const Call& call) {
  const Tensor& weight = call.self();
  require(weight.rank() == 2, "the weight is not a matrix");
  const Value index = checked_index(call[1].tensor(), weight.size(0));
  const Value rows = ir::take(weight.read(), 0, index);
  if (!rows->needs_gradient) return make_tensor(rows);
  require_plain_row_gradients(call);
  const Value is_padding = ir::unsqueeze(equal(index, call["padding_idx"].size()), index->rank());
  return make_tensor(with_gradient(rows, rows, [=](Value g) { return where(is_padding, 0, g); }));
}

Argument index_select(const Call& call) {
  const Tensor& x = call.self();
  const Tensor& index = call["index"].tensor();
  const int64_t axis = wrap_axis(call["dim"].integer(), x.rank());
  require(index.rank() <= 1, "the index is not a vector");
  const Value table = as_row(x.read());
  const Value result = ir::take(table, axis, as_row(checked_index(index, table->shape[axis])));
  return make_tensor(x.rank() == 0 ? ir::reshape(result, {}) : result);
}

Argument gather(const Call& call) {
  const Tensor& index = call["index"].tensor();
  const Value table = as_row(call.self().read());
  const int64_t axis = wrap_axis(call["dim"].integer(), table->rank());
  const Value places = as_row(checked_index(index, table->shape[axis]));
  require_fits(places->shape, table->shape, axis);
  const Value result = ir::gather(table, {places}, along_axis(axis, table->rank()), places->shape);
  return make_tensor(ir::reshape(result, index.sizes()));
}

Argument take(const Call& call) {
  const Tensor& x = call.self();
  require(call[1].tensor().dtype() == DType::Int64, "the index is not int64");
  const Value flat = ir::reshape(x.read(), {x.numel()});
  return make_tensor(ir::take(flat, 0, wrapped_index(call[1].tensor(), x.numel())));
}

Argument take_along_dim(const Call& call) {
  const bool is_flat = call["dim"].is_none();
  const Tensor x = is_flat ? reshape(call.self(), {-1}) : call.self();
  const Tensor index = is_flat ? reshape(call[1].tensor(), {-1}) : call[1].tensor();
  require(x.storage() == call.self().storage() && index.storage() == call[1].tensor().storage(),
          "the strides allow no flat view");
  require(index.dtype() == DType::Int64 && index.rank() == x.rank() && x.rank() > 0,
          "the index has the wrong dtype or rank");
  const int64_t axis = wrap_axis(call["dim"].integer_or(0), x.rank());

  // The two broadcast against each other along every other axis.
  Shape shape = x.sizes();
  shape[axis] = 1;
  shape = ir::broadcast_shapes(shape, index.sizes());
  Shape table_shape = shape;
  table_shape[axis] = x.size(axis);
  const Value places = (is_flat ? checked_index : wrapped_index)(index, x.size(axis));
  return make_tensor(
      ir::gather(ir::expand(x.read(), table_shape), {places}, along_axis(axis, x.rank()), shape));
}

Argument index(const Call& call) {
  const auto [table, indices] = WithoutMasks(call, call.self(), call["indices"].tensors());
  const AdvancedIndex at(table, indices);
  return make_tensor(ir::gather(table.read(), at.indices, at.indexing, at.shape), at.strides);
}

Argument one_hot(const Call& call) {
  const Tensor& x = call.self();
  const Size classes = call["num_classes"].size();
  require(x.dtype() == DType::Int64, "the classes are not int64");
  const Value chosen = ir::unsqueeze(checked_index(x, classes), x.rank());
  return make_tensor(
      ir::cast(equal(chosen, ir::iota(call.graph, checked_shape({classes}))), DType::Int64));
}

}  // namespace

void define_gathers(Table& table) {
  table.begin_heading("Indexing");
  table.define("embedding", embedding);
  table.define("index_select", index_select);
  table.define("gather", gather);
  table.define("take", take);
  table.define("take_along_dim", take_along_dim);
  table.define("index.Tensor index.Tensor_hacked_twin", index)
      .measured_by({"indices", Measure::Kind::Selected});
  table.define("_unsafe_index.Tensor _unsafe_index.Tensor_hacked_twin", index);
  table.define("one_hot", one_hot)
      .only_if({"num_classes", [](const Argument& count) { return guard(count.size() > 0); },
                "positive"});
}

}  // namespace braid::ops
