#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/indices.h"
#include "ops/promotion.h"
#include "ops/reduction.h"

namespace braid::ops {
namespace {

/// The first `count` elements in sorted order along "dim", and their places.
std::array<Value, 2> first_in_order(const Call& call, const Size& count, bool descending,
                                    ir::SortMethod method) {
  const Value x = as_row(call.self().read());
  const int64_t axis = wrap_axis(call.optional("dim").integer_or(0), x->rank());
  const int64_t last = x->rank() - 1;
  const Value keys =
      ir::transpose(x->dtype == DType::Bool ? ir::cast(x, DType::UInt8) : x, axis, last);
  const Value places = ir::transpose(ir::argsort(keys, count, descending, method), axis, last);
  const Value values = ir::gather(x, {places}, along_axis(axis, x->rank()), places->shape);
  if (call.self().rank() > 0) return {values, places};
  return {ir::reshape(values, {}), ir::reshape(places, {})};
}

Argument::List sort(const Call& call) {
  const Tensor& x = call.self();
  const Size count = x.rank() == 0 ? 1 : x.size(call.optional("dim").integer_or(0));
  const auto [values, places] =
      first_in_order(call, count, call.flag("descending"), ir::SortMethod::Stable);
  return {make_tensor(values, strides_like(x)), make_tensor(places, strides_like(x))};
}

Argument topk(const Call& call) {
  require(call.self().dtype() != DType::Bool, "the tensor is bool");
  const auto [values, places] = first_in_order(
      call, call["k"].size().settled(), call["largest"].boolean(),
      call["sorted"].boolean() ? ir::SortMethod::TopK : ir::SortMethod::UnsortedTopK);
  return Argument::List{make_tensor(values), make_tensor(places)};
}

/// Eager's bisection, step for step, so that NaN and unsorted rows give its results too. Each of
/// the `rows` serves a row of `values`.
Value bisect(Value rows, Value values, bool takes_right) {
  const Size length = rows->shape[1];
  Value start = ir::full(*rows->graph, int64_t{0}, DType::Int64, values->shape);
  Value end = start + length;
  for (int64_t reach = 1; guard(reach <= length); reach *= 2) {
    const Value middle = ir::apply(ir::Op::Shr, start + end, 1);
    const Value met =
        ir::gather(rows, {minimum(middle, length - 1)}, along_axis(1, 2), values->shape);
    const Value lies_before = (takes_right ? met > values : met >= values) | (start >= end);
    start = where(lies_before, start, middle + 1);
    end = where(lies_before, middle, end);
  }
  return start;
}

Argument search(const Call& call, Tensor sorted) {
  const Tensor x = call["self"].operand(call.graph);
  const Argument& side = call.optional("side");
  const bool takes_right = side.is_none() ? call["right"].boolean() : side.string() == "right";
  require(side.is_none() || takes_right || (side.string() == "left" && !call["right"].boolean()),
          "the side is unknown, or contradicts right");
  const auto leading = [](const Tensor& t) {
    return Shape(t.sizes().begin(), t.sizes().end() - 1);
  };
  require(sorted.rank() == 1 ||
              (sorted.rank() > 1 && x.rank() > 0 && guard_equal(leading(sorted), leading(x))),
          "the sorted rows do not suit the values");
  if (const Tensor sorter = call.optional("sorter").optional_tensor()) {
    require(sorter.dtype() == DType::Int64 && guard_equal(sorter.sizes(), sorted.sizes()) &&
                !x.is_empty(),
            "the sorter has the wrong dtype or shape, or there are no values");
    const Value places = checked_index(sorter, sorted.size(-1));
    sorted = make_tensor(ir::copy(ir::gather(
        sorted.read(), {places}, along_axis(sorted.rank() - 1, sorted.rank()), sorted.sizes())));
  }

  const DType type = result_type(std::array{sorted, x}, call.modes.default_dtype);
  require(type != DType::Bool, "the values are bool");
  const Size rows = ir::numel(leading(sorted));
  const Value places = bisect(
      ir::reshape(widened(sorted.read(type)), {rows, sorted.size(-1)}),
      ir::reshape(widened(x.read(type)), {rows, sorted.rank() == 1 ? x.numel() : x.size(-1)}),
      takes_right);
  const DType result = call["out_int32"].boolean() ? DType::Int32 : DType::Int64;
  return make_tensor(ir::cast(ir::reshape(places, x.sizes()), result));
}

}  // namespace

void define_sorting(Table& table) {
  table.begin_heading("Sorting");
  table.define("sort sort.stable", sort);
  table.define("msort", [](const Call& call) { return sort(call)[0]; });
  table.define("argsort argsort.stable", [](const Call& call) { return sort(call)[1]; });
  table.define("topk", topk);
  table.define("searchsorted.Tensor searchsorted.Scalar",
               [](const Call& call) { return search(call, call["sorted_sequence"].tensor()); });
  table.define("bucketize.Tensor bucketize.Scalar", [](const Call& call) {
    require(call["boundaries"].tensor().rank() == 1, "the boundaries are not a vector");
    return search(call, call["boundaries"].tensor());
  });
}

}  // namespace braid::ops
