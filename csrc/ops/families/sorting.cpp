#include "ops/families.h"
#include "ops/indices.h"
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

}  // namespace

void define_sorting(Table& table) {
  table.begin_heading("Sorting");
  table.define("sort sort.stable", sort);
  table.define("msort", [](const Call& call) { return sort(call)[0]; });
  table.define("argsort argsort.stable", [](const Call& call) { return sort(call)[1]; });
  table.define("topk", topk);
}

}  // namespace braid::ops
