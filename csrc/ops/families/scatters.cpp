#include <map>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/indices.h"
#include "ops/reduction.h"
#include "ops/selection.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

/// Writes to `target`, which stands for the call's first argument.
using Writer = std::function<void(const Call&, const Tensor& target)>;

Lowering writing_in_place(Writer write) {
  return [write = std::move(write)](const Call& call) {
    for (const Tensor& other : tensors_in(std::span(call.arguments).subspan(1))) {
      require(!may_overlap(call.self(), other),
              "the tensor being written overlaps another operand");
    }
    write(call, call.self());
    return call.self();
  };
}

Lowering writing_to_copy(Writer write, MemoryFormat format) {
  return [write = std::move(write), format](const Call& call) {
    Tensor result = clone(call.self(), format);
    write(call, result);
    return result;
  };
}

Tensor at_least_1d(const Tensor& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }

Value read_source(const Argument& source, const Tensor& target) {
  require(source.tensor().dtype() == target.dtype(), "the source is not {}",
          ir::name_of(target.dtype()));
  return source.tensor().read();
}

/// What becomes of an element that is written to.
struct Combine {
  ir::Fold fold;
  bool widens = false;  ///< a half's terms are folded in float32 and rounded once, not after each
};

void scatter(const Tensor& table, Value values, Value places, int64_t axis, Combine combine) {
  const ir::Indexing indexing = along_axis(axis, table.rank());
  if (!combine.widens || !ir::is_half(table.dtype()))
    return table.scatter(values, {places}, indexing, combine.fold);
  const Tensor wide = make_tensor(table.read_widened());
  wide.scatter(widened(values), {places}, indexing, combine.fold);
  table.write(wide.read());
}

/// How often each element of the table is written to. It has size 1 where all slices fare alike.
Value count_writes(const Tensor& table, const Shape& written, Value places, int64_t axis) {
  Shape shape = table.sizes();
  Shape walked = written;
  for (int64_t d = 0; d < table.rank(); ++d) {
    if (d != axis && same(places->shape[d], 1) && same(written[d], shape[d]))
      shape[d] = walked[d] = 1;
  }
  ir::Graph& graph = *places->graph;
  const Tensor counts = make_tensor(ir::full(graph, int64_t{0}, DType::Int64, shape));
  scatter(counts, ir::full(graph, int64_t{1}, DType::Int64, walked), places, axis, {ir::Op::Add});
  return counts.read();
}

/// The gradients of a table and of the values that a Mul, Min or Max folds into it.
struct FoldGradients {
  std::vector<Value> operator()(Value gradient, Value result) const {
    const std::vector<Value> both =
        op == ir::Op::Mul ? of_product(gradient) : of_extreme(gradient, result);
    return {where(is_left_out, 0, both[0]), both[1]};
  }

  /// Ties share the gradient. As in eager, an element of the table that is left out still counts.
  std::vector<Value> of_extreme(Value gradient, Value result) const {
    const Value table_wins = ir::cast(equal(table, result), table->dtype);
    const Value value_wins = ir::cast(equal(values, at_places(result)), table->dtype);
    const Value share = gradient / folded(ir::Op::Add, table_wins, value_wins);
    return {share * table_wins, at_places(share) * value_wins};
  }

  /// Each factor gets the product of the others, which is zero if one of them is.
  std::vector<Value> of_product(Value gradient) const {
    const Value first = where(is_left_out, 1, table);
    const auto is_zero = [](Value x) { return ir::cast(equal(x, 0), x->dtype); };
    const auto nonzero = [](Value x) { return where(equal(x, 0), 1, x); };
    const Value zeros = folded(ir::Op::Add, is_zero(first), is_zero(values));
    const Value scaled = gradient * folded(ir::Op::Mul, nonzero(first), nonzero(values));
    const auto of = [&](Value x, Value count, Value product) {
      return first_order_only(where(count > is_zero(x), 0, product / nonzero(x)), {scaled});
    };
    return {of(first, zeros, scaled), of(values, at_places(zeros), at_places(scaled))};
  }

  Value at_places(Value x) const { return ir::gather(x, {places}, indexing, values->shape); }
  Value folded(ir::Op fold, Value start, Value terms) const {
    return ir::scatter(ir::owned_copy(start), Geometry::contiguous(start->shape), terms, {places},
                       indexing, fold);
  }

  ir::Op op;
  Value table;
  Value values;
  Value places;
  ir::Indexing indexing;
  Value is_left_out;
};

/// As "reduce" and "include_self" say.
void scatter_reduce(const Call& call, const Tensor& table, Value values, Value places,
                    int64_t axis) {
  using enum ir::Op;
  static const std::map<std::string, ir::Op> kFolds = {
      {"sum", Add}, {"mean", Add}, {"prod", Mul}, {"amin", Min}, {"amax", Max}};
  const std::string& name = call["reduce"].string();
  const DType type = table.dtype();
  require(kFolds.contains(name) && type != DType::Bool, "cannot reduce {} by '{}'",
          ir::name_of(type), name);
  const ir::Op op = kFolds.at(name);
  const bool includes_self = call["include_self"].boolean();
  const Value counts = count_writes(table, values->shape, places, axis);
  const Value before = table.read_widened();
  if (!includes_self)
    table.write(
        where(counts > 0, ir::identity_of(op, ir::compute_type(type)), table.read_widened()));
  scatter(table, values, places, axis, {op, /*widens=*/true});
  if (op != Add && table.needs_gradient()) {
    const Value is_left_out = includes_self ? ir::full(call.graph, 0, DType::Bool) : counts > 0;
    table.write(with_gradient(table.read_widened(), {before, widened(values)},
                              FoldGradients{op, before, widened(values), places,
                                            along_axis(axis, table.rank()), is_left_out}));
  }
  if (name != "mean") return;

  const Value terms = ir::cast(includes_self ? counts + 1 : maximum(counts, 1), type);
  table.write(run(call, "aten::div.Tensor_mode",
                  {{"self", table},
                   {"other", make_tensor(terms)},
                   {"rounding_mode", ir::is_float(type) ? Argument() : std::string("floor")}})
                  .tensor()
                  .read());
}

/// `x[mask] = number`, the one use of a mask whose shapes do not depend on the data.
bool fills_where(const Tensor& target, const std::vector<Tensor>& indices, Value number) {
  const auto first = std::ranges::find_if(indices, [](const Tensor& index) { return bool(index); });
  if (first == indices.end() || !is_mask(*first)) return false;
  const Tensor& mask = *first;
  const int64_t axis = first - indices.begin();
  const auto masked = target.sizes().begin() + std::min(axis, target.rank());
  const bool fits = std::next(first) == indices.end() && same(number->numel(), 1) &&
                    number->rank() <= 1 && axis + mask.rank() <= target.rank() &&
                    guard_equal(mask.sizes(), {masked, masked + mask.rank()});
  if (!fits) return false;
  Shape shape = mask.sizes();
  shape.resize(target.rank() - axis, 1);
  target.write(where(ir::reshape(mask.read(), shape), ir::reshape(number, {}), target.read()));
  return true;
}

void index_put(const Call& call, const Tensor& target) {
  const std::vector<Tensor> given = call["indices"].tensors();
  const bool accumulates = call["accumulate"].boolean();
  const Value values = read_source(call["values"], target);
  if (!accumulates && fills_where(target, given, values)) return;
  const auto [table, indices] = WithoutMasks(call, target, given);
  const AdvancedIndex at(table, indices);
  require(!values->needs_gradient || !guard_empty(at.shape),
          "values that need a gradient go nowhere");
  table.scatter(ir::expand(values, at.shape), at.indices, at.indexing,
                accumulates ? ir::Fold(ir::Op::Add) : std::nullopt);
}

enum class NegativeIndex : uint8_t { Faults, Wraps };

/// Writes whole slices along "dim". `values` is broadcast to them.
void write_slices(const Call& call, const Tensor& target, Value values, Combine combine,
                  NegativeIndex negative) {
  const Tensor table = at_least_1d(target);
  const Tensor& index = call["index"].tensor();
  const int64_t axis = wrap_axis(call["dim"].integer(), table.rank());
  require(index.rank() <= 1, "the index is not a vector");
  require(combine.fold || index.dtype() == DType::Int64, "the index is not int64");
  Shape shape = table.sizes();
  shape[axis] = index.numel();
  require(!call.has("source") || guard_equal(as_row(values)->shape, shape),
          "the source is not of shape {}", shape);

  Shape index_shape(table.rank(), 1);
  index_shape[axis] = index.numel();
  const Value places = negative == NegativeIndex::Wraps ? wrapped_index(index, table.size(axis))
                                                        : checked_index(index, table.size(axis));
  values = ir::expand(values, shape);
  if (call.has("reduce"))
    return scatter_reduce(call, table, values, ir::reshape(places, index_shape), axis);
  scatter(table, values, ir::reshape(places, index_shape), axis, combine);
}

/// Eager's `index_add` hands some calls to `scatter_add`, which sums halves in float32.
Combine how_index_add_sums(const Call& call) {
  const Tensor& x = call.self();
  const int64_t axis = wrap_axis(call["dim"].integer(), x.rank());
  const bool is_widened =
      ir::is_half(x.dtype()) && x.rank() > 1 && (axis == 0 || axis == x.rank() - 1) &&
      call["index"].tensor().dtype() == DType::Int64 && call["alpha"].real() == 1;
  return {ir::Op::Add, is_widened};
}

void index_add(const Call& call, const Tensor& target) {
  const Value source = read_source(call["source"], target);
  require(source->rank() == target.rank(), "the source has the wrong rank");
  const Value alpha = call["alpha"].value(call.graph, target.dtype());
  const Value scaled = ir::cast(widened(source) * widened(alpha), target.dtype());
  write_slices(call, target, scaled, how_index_add_sums(call), NegativeIndex::Faults);
}

void index_reduce(const Call& call, const Tensor& target) {
  const Value source = read_source(call["source"], target);
  const std::string& name = call["reduce"].string();
  require(source->rank() == target.rank() && name != "sum", "the rank or the reduction is wrong");
  require(!ir::is_half(target.dtype()) || name == "amin" || name == "amax",
          "eager rounds a half after each term");
  write_slices(call, target, source, {ir::Op::Add}, NegativeIndex::Faults);
}

void index_copy(const Call& call, const Tensor& target) {
  write_slices(call, target, read_source(call["source"], target), {}, NegativeIndex::Faults);
}

void index_fill(const Call& call, const Tensor& target) {
  require(!call["value"].is_tensor() || !call["value"].tensor().needs_gradient(),
          "the value's gradient counts a repeated index once");
  write_slices(call, target, call["value"].value(call.graph, target.dtype()), {},
               NegativeIndex::Wraps);
}

/// With size 1 along the axes that only repeat its elements.
Tensor without_repeats(Tensor x) {
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    if (same(x.strides()[axis], 0) && !x.is_empty()) x = narrow(x, axis, 0, 1);
  return x;
}

Writer scattering(Combine combine) {
  return [combine](const Call& call, const Tensor& target) {
    const Tensor table = at_least_1d(target);
    const int64_t axis = wrap_axis(call["dim"].integer(), table.rank());
    const Tensor index = at_least_1d(call["index"].tensor());
    const Shape& shape = index.sizes();
    require_fits(shape, table.sizes(), axis);
    const Value places = checked_index(without_repeats(index), table.size(axis));
    Value values;
    if (call.has("src")) {
      values = as_row(read_source(call["src"], target));
      require_fits(shape, values->shape);
      values = ir::view(values, {shape, ir::contiguous_strides(values->shape)});
    } else {
      values = ir::expand(call["value"].value(call.graph, target.dtype()), shape);
    }
    if (call.has("reduce")) return scatter_reduce(call, table, values, places, axis);
    scatter(table, values, places, axis, combine);
  };
}

}  // namespace

void define_scatters(Table& table) {
  using enum MemoryFormat;
  table.begin_heading("Indexing");
  const auto define = [&](std::string_view copying, std::string_view in_place, const Writer& write,
                          MemoryFormat format) {
    table.define(in_place, writing_in_place(write));
    return table.define(copying, writing_to_copy(write, format));
  };
  define("index_put index_put.hacked_twin _unsafe_index_put _unsafe_index_put.hacked_twin",
         "index_put_ index_put_.hacked_twin _index_put_impl_ _index_put_impl_.hacked_twin",
         index_put, Preserve);
  table.describe("index_put index_put.hacked_twin index_put_ index_put_.hacked_twin")
      .measured_by({"indices", Measure::Kind::Selected});
  define("index_reduce", "index_reduce_", index_reduce, Contiguous);
  define("index_add", "index_add_", index_add, Contiguous);
  define("index_copy", "index_copy_", index_copy, Contiguous).autocast(Autocast::ToWidest);
  define("index_fill.int_Scalar index_fill.int_Tensor",
         "index_fill_.int_Scalar index_fill_.int_Tensor", index_fill, Preserve);
  define("scatter.src scatter.value", "scatter_.src scatter_.value", scattering({}), Contiguous);
  define("scatter_add", "scatter_add_", scattering({ir::Op::Add, /*widens=*/true}), Contiguous);
  define("scatter_reduce.two", "scatter_reduce_.two", scattering({}), Contiguous);
}

}  // namespace braid::ops
