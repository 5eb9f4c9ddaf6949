#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/indices.h"
#include "ops/reduction.h"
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
enum class Combine : uint8_t {
  Replace,
  Add,         ///< a half is rounded after each term
  AddWidened,  ///< the terms of a half are summed in float32, and rounded once
};

void scatter(const Tensor& table, Value values, Value places, int64_t axis, Combine combine) {
  const ir::Indexing indexing = along_axis(axis, table.rank());
  if (combine != Combine::AddWidened || !ir::is_half(table.dtype()))
    return table.scatter(values, {places}, indexing, /*accumulate=*/combine != Combine::Replace);
  const Tensor sums = make_tensor(table.read_widened());
  sums.scatter(widened(values), {places}, indexing, /*accumulate=*/true);
  table.write(sums.read());
}

/// `x[mask] = number`, the one use of a mask whose shapes do not depend on the data.
void fill_where(const Tensor& target, const std::vector<Tensor>& indices, Value number) {
  const auto first = std::ranges::find_if(indices, [](const Tensor& index) { return bool(index); });
  const Tensor& mask = *first;
  const int64_t axis = first - indices.begin();
  const auto masked = target.sizes().begin() + std::min(axis, target.rank());
  require(std::next(first) == indices.end() && same(number->numel(), 1) && number->rank() <= 1 &&
              axis + mask.rank() <= target.rank() &&
              guard_equal(mask.sizes(), {masked, masked + mask.rank()}),
          "what a mask selects depends on the data");
  Shape shape = mask.sizes();
  shape.resize(target.rank() - axis, 1);
  target.write(where(ir::reshape(mask.read(), shape), ir::reshape(number, {}), target.read()));
}

void index_put(const Call& call, const Tensor& target) {
  const std::vector<Tensor> indices = call["indices"].tensors();
  const bool accumulates = call["accumulate"].boolean();
  Value values = read_source(call["values"], target);
  const auto is_mask = [](const Tensor& index) { return index && index.dtype() == DType::Bool; };
  if (!accumulates && std::ranges::any_of(indices, is_mask)) {
    return fill_where(target, indices, values);
  }
  const AdvancedIndex at(target, indices);
  target.scatter(ir::expand(values, at.shape), at.indices, at.indexing, accumulates);
}

enum class NegativeIndex : uint8_t { Faults, Wraps };

/// Writes whole slices along "dim". `values` is broadcast to them.
void write_slices(const Call& call, const Tensor& target, Value values, Combine combine,
                  NegativeIndex negative) {
  const Tensor table = at_least_1d(target);
  const Tensor& index = call["index"].tensor();
  const int64_t axis = wrap_axis(call["dim"].integer(), table.rank());
  require(index.rank() <= 1, "the index is not a vector");
  require(combine != Combine::Replace || index.dtype() == DType::Int64, "the index is not int64");
  Shape shape = table.sizes();
  shape[axis] = index.numel();
  require(!call.has("source") || guard_equal(as_row(values)->shape, shape),
          "the source is not of shape {}", shape);

  Shape index_shape(table.rank(), 1);
  index_shape[axis] = index.numel();
  const Value places = negative == NegativeIndex::Wraps ? wrapped_index(index, table.size(axis))
                                                        : checked_index(index, table.size(axis));
  scatter(table, ir::expand(values, shape), ir::reshape(places, index_shape), axis, combine);
}

/// Eager's `index_add` hands some calls to `scatter_add`, which sums halves in float32.
Combine how_index_add_sums(const Call& call) {
  const Tensor& x = call.self();
  const int64_t axis = wrap_axis(call["dim"].integer(), x.rank());
  const bool is_widened =
      ir::is_half(x.dtype()) && x.rank() > 1 && (axis == 0 || axis == x.rank() - 1) &&
      call["index"].tensor().dtype() == DType::Int64 && call["alpha"].real() == 1;
  return is_widened ? Combine::AddWidened : Combine::Add;
}

void index_add(const Call& call, const Tensor& target) {
  const Value source = read_source(call["source"], target);
  require(source->rank() == target.rank(), "the source has the wrong rank");
  const Value alpha = call["alpha"].value(call.graph, target.dtype());
  const Value scaled = ir::cast(widened(source) * widened(alpha), target.dtype());
  write_slices(call, target, scaled, how_index_add_sums(call), NegativeIndex::Faults);
}

void index_copy(const Call& call, const Tensor& target) {
  write_slices(call, target, read_source(call["source"], target), Combine::Replace,
               NegativeIndex::Faults);
}

void index_fill(const Call& call, const Tensor& target) {
  write_slices(call, target, call["value"].value(call.graph, target.dtype()), Combine::Replace,
               NegativeIndex::Wraps);
}

Writer scattering(Combine combine) {
  return [combine](const Call& call, const Tensor& target) {
    const Tensor table = at_least_1d(target);
    const int64_t axis = wrap_axis(call["dim"].integer(), table.rank());
    const Value places = as_row(checked_index(call["index"].tensor(), table.size(axis)));
    require_fits(places->shape, table.sizes(), axis);
    Value values;
    if (call.has("src")) {
      values = as_row(read_source(call["src"], target));
      require_fits(places->shape, values->shape);
      values = ir::view(values, {places->shape, ir::contiguous_strides(values->shape)});
    } else {
      values = ir::expand(call["value"].value(call.graph, target.dtype()), places->shape);
    }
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
  define("index_add", "index_add_", index_add, Contiguous);
  define("index_copy", "index_copy_", index_copy, Contiguous).autocast(Autocast::ToWidest);
  define("index_fill.int_Scalar index_fill.int_Tensor",
         "index_fill_.int_Scalar index_fill_.int_Tensor", index_fill, Preserve);
  define("scatter.src scatter.value", "scatter_.src scatter_.value", scattering(Combine::Replace),
         Contiguous);
  define("scatter_add", "scatter_add_", scattering(Combine::AddWidened), Contiguous);
}

}  // namespace braid::ops
