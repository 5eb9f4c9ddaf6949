#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/indices.h"
#include "ops/promotion.h"

namespace braid::ops {
namespace {

enum class Mode : uint8_t { Sum, Mean, Max };

/// The folds of the rows that share a place, for places in [0, count).
Value fold_into(ir::Op op, Value rows, Value places, const Size& count) {
  Shape shape = rows->shape;
  shape[0] = count;
  const Tensor folds =
      make_tensor(ir::full(*rows->graph, ir::identity_of(op, rows->dtype), rows->dtype, shape));
  if (rows->rank() == 2) places = ir::unsqueeze(places, 1);
  folds.scatter(rows, {places}, along_axis(0, rows->rank()), op);
  return folds.read();
}

/// The same, except that rows may also be in place `count`, which is dropped.
Value fold_by_place(ir::Op op, Value rows, Value places, const Size& count) {
  return ir::slice(fold_into(op, rows, places, count + 1), 0, 0, count);
}

Value count_by_place(Value places, const Size& count) {
  return fold_by_place(ir::Op::Add,
                       ir::full(*places->graph, int64_t{1}, DType::Int64, places->shape), places,
                       count);
}

/// The vector `x`, and `last` after it.
Value ending_with(Value x, const Size& last) {
  return ir::concat({x, ir::reshape(ir::number_like(x, last), {1})}, 0);
}

/// Where the bags start and end among `count` indices. Offsets must rise from 0 to at most `count`.
struct Bounds {
  Value starts;
  Value ends;
};

Bounds checked_bounds(Value offsets, const Size& count) {
  const Size size = offsets->numel();
  const Value is_first = equal(ir::iota(*offsets->graph, {size}), 0);
  offsets = check_index(offsets, where(is_first, ir::literal_like(offsets, int64_t{1}), count + 1));
  const Value ends = ending_with(ir::slice(offsets, 0, 1, size - 1), count);
  return {ends - check_index(ends - offsets, count + 1), ends};
}

/// The maximum of each bag and its index, and zeros for an empty one. As in eager, a later row must
/// be greater to win, so NaN does only in the first. Rows that do not count are in bag `count`.
Extreme bag_maxima(Value rows, Value indices, Value bags, const Size& count) {
  using enum ir::Op;
  const Size length = indices->numel();
  const Value turns = ir::iota(*rows->graph, {length});
  const Value first = fold_by_place(Min, turns, bags, count);
  const Value first_row = ir::take(rows, 0, minimum(first, length - 1));
  const Value greatest = fold_by_place(Max, where(is_nan(rows), -kInfinity, rows), bags, count);
  const Value wins = equal(rows, ir::take(greatest, 0, minimum(bags, count - 1)));
  const Value winner =
      where(is_nan(first_row), ir::unsqueeze(first, 1),
            fold_by_place(Min, where(wins, ir::unsqueeze(turns, 1), length), bags, count));
  const Value has_rows = ir::unsqueeze(first < length, 1);
  const Value turn = minimum(winner, length - 1);
  const Value maxima = with_gradient_of(where(is_nan(first_row), first_row, greatest),
                                        ir::gather(rows, {turn}, along_axis(0, 2), turn->shape));
  return {where(has_rows, maxima, 0), where(has_rows, ir::take(indices, 0, turn), 0)};
}

/// Null if there are none.
Value read_factors(const Call& call, Value indices, Mode mode) {
  const Tensor factors = call["per_sample_weights"].optional_tensor();
  if (!factors) return {};
  require(mode == Mode::Sum && guard_equal(factors.sizes(), indices->shape) &&
              factors.dtype() == call.self().dtype(),
          "per_sample_weights has the wrong mode, shape or dtype");
  return factors.read_widened();
}

/// Whether the rows lie in memory. A quantised table would first have to be expanded whole.
bool has_stored_rows(const Tensor& table) {
  return table.storage()->contents()->is<ir::Input, ir::Weight>() && guard(table.strides()[1] == 1);
}

/// The result, and what eager keeps for the gradient: each index's bag, each bag's size and the
/// indices of the maxima. `padding` is the row to leave out, or negative.
Argument::List embedding_bag(const Call& call, const Size& padding) {
  const Tensor& weight = call.self();
  const Tensor& index_tensor = call["indices"].tensor();
  const Tensor& offsets = call["offsets"].tensor();
  const Size count = (offsets.numel() - (call["include_last_offset"].boolean() ? 1 : 0)).settled();
  require_float(weight.dtype());
  require(weight.rank() == 2 && index_tensor.rank() == 1 && offsets.rank() == 1 && guard(count > 0),
          "an operand has the wrong rank, or there are no bags");
  require(call["mode"].integer() >= 0 && call["mode"].integer() <= 2, "the mode is unknown");
  const auto mode = static_cast<Mode>(call["mode"].integer());
  if (weight.needs_gradient()) require_plain_row_gradients(call);

  const Size length = index_tensor.numel();
  const Value indices = checked_index(index_tensor, weight.size(0));
  const auto [starts, ends] = checked_bounds(read_index(offsets), length);
  const Value bag_or_beyond = ir::scan(ir::Op::Add, count_by_place(starts, length), 0) - 1;
  const Value bags = clamp(bag_or_beyond, 0, count - 1);
  const bool counts_all = guard(padding < 0);
  const Value counted_bags = counts_all ? bags : where(not_equal(indices, padding), bags, count);
  const Value bag_ends = ending_with(ir::slice(ends, 0, 0, count - 1), length);
  Value sizes =
      counts_all ? bag_ends - ir::slice(starts, 0, 0, count) : count_by_place(counted_bags, count);

  const Value factors = read_factors(call, indices, mode);
  const Value rows = affine(widened(ir::take(weight.read(), 0, indices)),
                            factors ? ir::unsqueeze(factors, 1) : factors, {});
  // Indices past a final offset join the last bag, except in the sums of eager's fast kernel.
  const bool is_fast =
      weight.dtype() != DType::Float64 && counts_all && guard(weight.strides()[1] == 1);
  const bool drops_none = counts_all && !(is_fast && call["include_last_offset"].boolean());
  Extreme result{drops_none ? fold_into(ir::Op::Add, rows, bags, count)
                            : fold_by_place(ir::Op::Add, rows,
                                            is_fast ? relu(bag_or_beyond) : counted_bags, count),
                 sizes};
  if (counts_all && has_stored_rows(weight)) {
    const Value sums = ir::bag_sum(weight.read(), indices, ir::slice(starts, 0, 0, count),
                                   drops_none ? bag_ends : ir::slice(ends, 0, 0, count), factors);
    result.value = with_gradient_of(sums, result.value);
  }
  if (mode == Mode::Mean) {
    result.value = result.value / ir::cast(ir::unsqueeze(maximum(sizes, 1), 1), rows->dtype);
  } else if (mode == Mode::Max) {
    const auto zeros = [&](DType type) {
      return ir::full(call.graph, int64_t{0}, type, result.value->shape);
    };
    result = same(length, 0) ? Extreme{zeros(rows->dtype), zeros(DType::Int64)}
                             : bag_maxima(rows, indices, counted_bags, count);
  } else {
    sizes = result.index = ir::full(call.graph, int64_t{0}, DType::Int64, offsets.sizes());
  }

  const DType index_type = promote_types(index_tensor.dtype(), offsets.dtype());
  const auto as_index = [&](Value x) { return make_tensor(ir::cast(x, index_type)); };
  return {make_tensor(ir::cast(result.value, weight.dtype())),
          as_index(ir::slice(bags, 0, 0, is_fast && mode == Mode::Sum ? 0 : length)),
          as_index(sizes), as_index(result.index)};
}

/// The row that "padding_idx" names from either end, or -1 if it is None.
Size padding_row(const Call& call) {
  if (call.optional("padding_idx").is_none()) return -1;
  const int64_t row = call["padding_idx"].integer();
  const Size rows = call.self().size(0);
  require(guard(row >= -rows) && guard(row < rows), "padding_idx is out of range");
  return row < 0 ? rows + row : row;
}

}  // namespace

void define_embedding_bag(Table& table) {
  table.begin_heading("Indexing");
  table.define("embedding_bag embedding_bag.padding_idx",
               [](const Call& call) { return embedding_bag(call, padding_row(call)); });
  table.define("_embedding_bag_forward_only",
               [](const Call& call) { return embedding_bag(call, call["padding_idx"].integer()); });
}

}  // namespace braid::ops
