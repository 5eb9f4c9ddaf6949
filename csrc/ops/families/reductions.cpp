#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/reduction.h"

namespace braid::ops {
namespace {

using ir::Op;

/// Sums and products of integers and bools are int64 unless the call says otherwise.
DType total_type(const Call& call) {
  const DType own = call.self().dtype();
  return call["dtype"].dtype_or(ir::is_float(own) ? own : DType::Int64);
}

Lowering total(Op op) {
  return [op](const Call& call) -> Argument {
    const Reduction reduction(call);
    const DType type = total_type(call);
    return reduction.result(reduction.fold(op, read_self_as(call, type)), type);
  };
}

Argument total_without_nan(const Call& call) {
  const Reduction reduction(call);
  const DType type = total_type(call);
  if (ir::is_float(call.self().dtype())) require_float(type);
  const Value x = read_self_as(call, type);
  return reduction.result(reduction.fold(Op::Add, where(is_nan(x), 0, x)), type);
}

Lowering running_total(Op op) {
  return [op](const Call& call) -> Argument {
    const DType type = total_type(call);
    require(type != DType::Bool, "it does not take bool");
    const Value x = read_self_as(call, type);
    const Value totals = ir::scan(op, as_row(x), wrap_axis(call["dim"].integer(), x->rank()));
    return make_tensor(ir::reshape(ir::cast(totals, type), x->shape));
  };
}

/// In place, the running total has the tensor's own dtype.
Lowering running_total_in_place(Op op) {
  return [op](const Call& call) -> Argument {
    const Tensor& x = call.self();
    require(call["dtype"].dtype_or(x.dtype()) == x.dtype() && x.dtype() != DType::Bool,
            "the dtype does not suit");
    x.write(running_total(op)(call).tensor().read());
    return x;
  };
}

Lowering extreme(Op op) {
  return [op](const Call& call) -> Argument {
    const Reduction reduction(call);
    reduction.require_elements();
    return reduction.result(reduction.fold(op, call.self().read_widened()), call.self().dtype());
  };
}

/// The extreme and its index, which is a flat one if there is no dim.
Argument::List locate_extreme(const Call& call, Op op) {
  const Reduction reduction(call);
  reduction.require_elements();
  const Value x = call.self().read_widened();
  const Extreme found = call["dim"].is_none() || x->rank() == 0
                            ? find_extreme(op, ir::reshape(x, {x->numel()}), 0)
                            : find_extreme(op, x, reduction.axes()[0]);
  return {reduction.result(found.value, call.self().dtype()),
          reduction.result(found.index, DType::Int64)};
}

Lowering index_of_extreme(Op op) {
  return [op](const Call& call) {
    require(call.self().dtype() != DType::Bool, "it does not take bool");
    return locate_extreme(call, op)[1];
  };
}

/// `any` is Op::Max over truth values, and `all` is Op::Min.
Lowering quantifier(Op op) {
  return [op](const Call& call) -> Argument {
    const Argument& dims = call.optional("dim");
    require(!dims.is_list() || !dims.list().empty(), "the list of dims is empty");
    const Reduction reduction(call);
    const DType type = call.self().dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool;
    return reduction.result(reduction.fold(op, call.self().read(DType::Bool)), type);
  };
}

Argument count_nonzero(const Call& call) {
  const Reduction reduction(call);
  const Value ones = ir::cast(call.self().read(DType::Bool), DType::Int64);
  return reduction.result(reduction.fold(Op::Add, ones), DType::Int64);
}

}  // namespace

void define_reductions(Table& table) {
  table.begin_heading("Reductions");
  table.define("sum sum.dim_IntList", total(Op::Add));
  table.define("prod prod.dim_int", total(Op::Mul)).autocast(Autocast::ToFloat32);
  table.define("nansum", total_without_nan);
  table.define("count_nonzero count_nonzero.dim_IntList", count_nonzero);
  table.define("cumsum", running_total(Op::Add));
  table.define("cumprod", running_total(Op::Mul));
  table.define("cumsum_", running_total_in_place(Op::Add));
  table.define("cumprod_", running_total_in_place(Op::Mul));
  table.define("max amax", extreme(Op::Max));
  table.define("min amin", extreme(Op::Min));
  table.define("aminmax", [](const Call& call) {
    return Argument::List{extreme(Op::Min)(call), extreme(Op::Max)(call)};
  });
  table.define("max.dim", [](const Call& call) { return locate_extreme(call, Op::Max); });
  table.define("min.dim", [](const Call& call) { return locate_extreme(call, Op::Min); });
  table.define("argmax", index_of_extreme(Op::Max));
  table.define("argmin", index_of_extreme(Op::Min));
  table.define("any any.dim any.dims", quantifier(Op::Max));
  table.define("all all.dim all.dims", quantifier(Op::Min));
}

}  // namespace braid::ops
