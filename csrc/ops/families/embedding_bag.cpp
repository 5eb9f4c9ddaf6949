#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/indices.h"
#include "ops/promotion.h"

namespace braid::ops {
namespace {

enum class Mode : uint8_t { Sum, Mean, Max };

/// The sums of the rows that share a place, for places in [0, count). Place `count` is dropped.
Value sum_by_place(Value rows, Value places, const Size& count) {
  Shape shape = rows->shape;
  shape[0] = count + 1;
  const Tensor sums = make_tensor(ir::full(*rows->graph, int64_t{0}, rows->dtype, shape));
  if (rows->rank() == 2) places = ir::unsqueeze(places, 1);
  sums.scatter(rows, {places}, along_axis(0, rows->rank()), ir::Op::Add);
  return ir::slice(sums.read(), 0, 0, count);
}

Value count_by_place(Value places, const Size& count) {
  return sum_by_place(ir::full(*places->graph, int64_t{1}, DType::Int64, places->shape), places,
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

/// For each row, the greatest so far in its bag and the index that it came from. Each step doubles
/// how far back a row has looked. As in eager, a later row must be greater to win.
Extreme running_maximum(Extreme best, Value bags, Value is_counted) {
  for (int64_t reach = 1; guard(reach < bags->numel()); reach *= 2) {
    const auto earlier = [&](Value x) { return ir::pad(x, 0, reach, -reach, int64_t{0}); };
    const Value competes = equal(earlier(bags), bags) & earlier(is_counted);
    const Value loses = competes & ~(is_counted & (best.value > earlier(best.value)));
    best = {ir::copy(where(loses, earlier(best.value), best.value)),
            ir::copy(where(loses, earlier(best.index), best.index))};
    is_counted = ir::copy(is_counted | competes);
  }
  return best;
}

/// The maximum of each bag, and zeros for an empty one.
Extreme bag_maxima(Extreme rows, Value bags, Value is_counted, Value ends, Value sizes) {
  const Extreme running =
      running_maximum(rows, ir::unsqueeze(bags, 1), ir::unsqueeze(is_counted, 1));
  const auto at_end = [&](Value x) {
    return where(ir::unsqueeze(sizes, 1) > 0, ir::take(x, 0, maximum(ends - 1, 0)), 0);
  };
  return {at_end(running.value), at_end(running.index)};
}

Value weighted_rows(const Call& call, Value indices, Mode mode) {
  const Value rows = widened(ir::take(call.self().read(), 0, indices));
  const Tensor factors = call["per_sample_weights"].optional_tensor();
  if (!factors) return rows;
  require(mode == Mode::Sum && guard_equal(factors.sizes(), indices->shape) &&
              factors.dtype() == call.self().dtype(),
          "per_sample_weights has the wrong mode, shape or dtype");
  return rows * ir::unsqueeze(factors.read_widened(), 1);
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

  const Size length = index_tensor.numel();
  const Value indices = checked_index(index_tensor, weight.size(0));
  const auto [starts, ends] = checked_bounds(read_index(offsets), length);
  const Value bag_or_beyond = ir::scan(ir::Op::Add, count_by_place(starts, length), 0) - 1;
  const Value bags = clamp(bag_or_beyond, 0, count - 1);
  const Value is_counted = not_equal(indices, padding);
  const bool counts_all = guard(padding < 0);
  const Value counted_bags = counts_all ? bags : where(is_counted, bags, count);
  Value sizes = count_by_place(counted_bags, count);

  const Value rows = weighted_rows(call, indices, mode);
  // Indices past a final offset join the last bag, except in the sums of eager's fast kernel.
  const bool is_fast =
      weight.dtype() != DType::Float64 && counts_all && guard(weight.strides()[1] == 1);
  Extreme result{sum_by_place(rows, is_fast ? relu(bag_or_beyond) : counted_bags, count), sizes};
  if (mode == Mode::Mean) {
    result.value = result.value / ir::cast(ir::unsqueeze(maximum(sizes, 1), 1), rows->dtype);
  } else if (mode == Mode::Max) {
    const Value bag_ends = ending_with(ir::slice(ends, 0, 0, count - 1), length);
    const Value sources = ir::expand(ir::unsqueeze(indices, 1), rows->shape);
    result = bag_maxima({rows, sources}, bags, is_counted, bag_ends, sizes);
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
