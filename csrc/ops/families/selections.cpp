#include <algorithm>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/indices.h"
#include "ops/selection.h"
#include "ops/views.h"

// The ops whose result has an extent that depends on data. The group stops once to measure it, and
// then it is a size like any other.

namespace braid::ops {
namespace {

using ir::Op;

Value flat(Value x) { return ir::reshape(x, {x->numel()}); }
Value fold_all(Op op, Value x) { return ir::reshape(ir::reduce(op, flat(x), {0}), {}); }
Value zeros(const Call& call, DType type, const Shape& shape) {
  return ir::full(call.graph, int64_t{0}, type, checked_shape(shape));
}

Value count_true(const Tensor& x) {
  // Narrow counts fill more lanes.
  const DType type = can_assume(x.numel() <= INT32_MAX) ? DType::Int32 : DType::Int64;
  return ir::cast(fold_all(Op::Add, ir::cast(x.read(DType::Bool), type)), DType::Int64);
}

Value take_measure(const Call& call) {
  using enum Measure::Kind;
  const auto kind = static_cast<Measure::Kind>(call["kind"].integer());
  if (kind == Nonzero) return count_true(call.self());
  if (kind == Selected) {
    const std::vector<Tensor> indices = call[0].tensors();
    const auto mask = std::ranges::find_if(indices, is_mask);
    return mask != indices.end() ? count_true(*mask) : zeros(call, DType::Int64, {});
  }
  require(!ir::is_float(call.self().dtype()), "the counts are not integers");
  const Value counts = call.self().read(DType::Int64);
  const Value extent =
      kind == Repeats ? fold_all(Op::Add, counts) : maximum(fold_all(Op::Max, counts), -1) + 1;
  return where(fold_all(Op::Min, counts) < 0, -1, extent);
}

Tensor nonzero(const Call& call, const Tensor& x) {
  const Size count = measured_extent(call);
  std::vector<Value> columns = unravel(places_of(x.read(DType::Bool), count), x.sizes());
  for (Value& column : columns) column = ir::unsqueeze(column, 1);
  const Value result =
      x.rank() == 0 ? zeros(call, DType::Int64, {count, 0}) : ir::concat(columns, 1);
  return make_tensor(result, {1, max(count, 1)});
}

Argument nonzero_by_axis(const Call& call) {
  const Tensor& x = call.self();
  const Tensor all = nonzero(call, x.rank() == 0 ? unsqueeze(x, 0) : x);
  std::vector<Tensor> columns(std::max<int64_t>(x.rank(), 1));
  for (int64_t axis = 0; Tensor & column : columns) column = select(all, 1, axis++);
  return columns;
}

const Tensor& checked_mask(const Call& call) {
  require(is_mask(call["mask"].tensor()), "the mask is not bool");
  return call["mask"].tensor();
}

Argument masked_select(const Call& call) {
  const Tensor& mask = checked_mask(call);
  const Shape shape = ir::broadcast_shapes(call.self().sizes(), mask.sizes());
  Size count = measured_extent(call);
  for (int64_t from_end = 1; from_end <= std::ssize(shape); ++from_end) {
    if (from_end > mask.rank() || same(mask.size(-from_end), 1)) count *= shape.end()[-from_end];
  }
  const Value places = places_of(ir::expand(mask.read(), shape), count);
  return make_tensor(ir::take(flat(ir::expand(call.self().read(), shape)), 0, places));
}

Argument masked_scatter(const Call& call) {
  const Tensor& x = call.self();
  const Tensor& source = call["source"].tensor();
  require(source.dtype() == x.dtype() && !source.is_empty() && !may_overlap(x, source),
          "the source is empty, of another dtype, or overlaps the tensor");
  const Shape shape = ir::broadcast_shapes(x.sizes(), checked_mask(call).sizes());
  const Value mask = flat(ir::expand(checked_mask(call).read(), shape));
  const Value turn = relu(ir::scan(Op::Add, ir::cast(mask, DType::Int64), 0) - 1);
  const Value taken = ir::take(flat(source.read()), 0, check_index(turn, source.numel()));
  return make_tensor(ir::reshape(where(mask, taken, flat(ir::expand(x.read(), shape))), shape));
}

/// Each position among the `repeats`, as often as that element says.
Value repeated_positions(const Call& call, Value repeats, const Size& total) {
  if (same(total, 0)) {
    require(call.has(kExtent), "the repeats cannot be checked");
    return zeros(call, DType::Int64, {0});
  }
  require(!is_empty(repeats->shape), "output_size is wrong");
  const Value ends = ir::scan(Op::Add, repeats, 0);
  const Value excess = ir::slice(ends, 0, ends->numel() - 1, 1) - total;
  const Value starts = ends - check_index(repeats, total + 1) + check_index(excess, 1);
  const Tensor marks = make_tensor(zeros(call, DType::Int64, {total + 1}));
  marks.scatter(ir::expand(ir::literal_like(starts, int64_t{1}), starts->shape),
                {check_index(starts, total + 1)}, along_axis(0, 1), Op::Add);
  const Value positions = ir::scan(Op::Add, ir::slice(marks.read(), 0, 0, total), 0) - 1;
  return clamp(positions, 0, repeats->numel() - 1);
}

Size total_of_repeats(const Call& call, const Size& copies) {
  const Argument& given = call["output_size"];
  if (!call.has(kExtent) && !given.is_none()) return checked_shape({given.size()})[0];
  const Size total = measured_extent(call) * copies;
  require(guard(given.size_or(total) == total), "output_size is wrong");
  return total;
}

Argument repeat_positions(const Call& call) {
  const Tensor& repeats = call["repeats"].tensor();
  require(repeats.rank() == 1, "the repeats are not a vector");
  const Value positions = repeated_positions(call, read_index(repeats), total_of_repeats(call, 1));
  return make_tensor(ir::cast(positions, repeats.dtype()));
}

Argument repeat_slices(const Call& call) {
  const Tensor x = call["dim"].is_none() ? reshape(call.self(), {-1}) : call.self();
  const Tensor& repeats = call["repeats"].tensor();
  const int64_t dim = call["dim"].integer_or(0);
  const bool is_shared = same(repeats.numel(), 1);
  require(repeats.rank() <= 1 && (is_shared || guard(repeats.numel() == x.size(dim))),
          "there is not one repeat for each slice");
  const Value positions = repeated_positions(call, ir::expand(read_index(repeats), {x.size(dim)}),
                                             total_of_repeats(call, is_shared ? x.size(dim) : 1));
  return make_tensor(ir::take(x.read(), wrap_axis(dim, x.rank()), positions));
}

Argument bincount(const Call& call) {
  const Tensor& x = call.self();
  const Tensor weights = call["weights"].optional_tensor();
  const Size least = call["minlength"].size();
  require(x.rank() == 1 && !ir::is_float(x.dtype()) && x.dtype() != DType::Bool &&
              guard(least >= 0) && (!weights || guard_equal(weights.sizes(), x.sizes())),
          "it needs a vector of integers, a weight for each, and no negative length");
  if (x.is_empty()) return make_tensor(zeros(call, DType::Int64, {least}));

  const Value terms =
      weights ? weights.read(weights.dtype() == DType::Float32 ? DType::Float32 : DType::Float64)
              : ir::full(call.graph, int64_t{1}, DType::Int64, x.sizes());
  const Tensor bins = make_tensor(zeros(call, terms->dtype, {max(measured_extent(call), least)}));
  bins.scatter(terms, {check_index(x.read(DType::Int64), bins.numel())}, along_axis(0, 1), Op::Add);
  return bins;
}

}  // namespace

void define_selections(Table& table) {
  using enum Measure::Kind;
  table.begin_heading("Indexing");
  table.define("braid::measure", [](const Call& call) { return make_tensor(take_measure(call)); });
  table.define("nonzero argwhere", [](const Call& call) { return nonzero(call, call.self()); })
      .measured_by({"self", Nonzero});
  table.define("nonzero_numpy", nonzero_by_axis).measured_by({"self", Nonzero});
  table.define("where", nonzero_by_axis).measured_by({"condition", Nonzero});
  table.define("masked_select", masked_select).measured_by({"mask", Nonzero});
  table.define("masked_scatter", masked_scatter).in_place();
  table.define("repeat_interleave.Tensor", repeat_positions).measured_by({"repeats", Repeats});
  table.define("repeat_interleave.self_Tensor", repeat_slices).measured_by({"repeats", Repeats});
  table.define("bincount", bincount).measured_by({"self", Bins});
}

}  // namespace braid::ops
