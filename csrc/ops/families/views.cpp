#include "ops/views.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "ops/families.h"

namespace braid::ops {
namespace {

/// The second argument: a list of sizes, or a tensor to take them from.
Shape target_shape(const Call& call) {
  return call[1].is_tensor() ? call[1].tensor().sizes() : call[1].sizes();
}

Tensor view(const Tensor& x, const Shape& shape) {
  Tensor result = reshape(x, shape);
  require(result.storage() == x.storage(), "the strides allow no view of shape {}", shape);
  return result;
}

/// x's shape with the axes from `first` to `last` replaced by `sizes`.
Shape spliced(const Tensor& x, int64_t first, int64_t last, const Shape& sizes) {
  Shape shape = x.sizes();
  const auto gap = shape.erase(shape.begin() + first, shape.begin() + last + 1);
  shape.insert(gap, sizes.begin(), sizes.end());
  return shape;
}

Argument flatten(const Call& call) {
  const Tensor& x = call.self();
  const int64_t first = wrap_axis(call["start_dim"].integer(), x.rank());
  const int64_t last = wrap_axis(call["end_dim"].integer(), x.rank());
  require(first <= last, "start_dim comes after end_dim");
  if (x.rank() == 0) return reshape(x, {1});
  if (first == last) return x;
  const Size merged = ir::numel(std::span(x.sizes()).subspan(first, last - first + 1));
  return reshape(x, spliced(x, first, last, {merged}));
}

Argument unflatten(const Call& call) {
  const Tensor& x = call.self();
  const int64_t axis = wrap_axis(call["dim"].integer(), x.rank());
  const Shape sizes = infer_shape(call["sizes"].sizes(), x.size(axis));
  require(!sizes.empty(), "sizes is empty");
  return view(x, spliced(x, axis, axis, sizes));
}

Argument squeeze(const Call& call) {
  const Tensor& x = call.self();
  const Axes axes =
      call.has("dim") ? wrap_axes(call["dim"].integers(), x.rank()) : ir::all_axes(x.rank());
  Geometry result = x.geometry();
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis)
    if (same(x.sizes()[axis], 1) && std::ranges::count(axes, axis) > 0)
      result = result.selected(axis, 0);
  return x.view(std::move(result));
}

Argument move_axes(const Call& call) {
  const Tensor& x = call.self();
  const Axes from = wrap_axes(call["source"].integers(), x.rank());
  const Axes to = wrap_axes(call["destination"].integers(), x.rank());
  require(from.size() == to.size(), "source and destination differ in length");
  if (x.rank() == 0) return x.view(x.geometry());
  Axes order(x.rank(), -1);
  for (size_t k = 0; k < from.size(); ++k) order[to[k]] = from[k];
  for (const int64_t axis : ir::all_axes(x.rank()))
    if (std::ranges::count(from, axis) == 0) *std::ranges::find(order, -1) = axis;
  return permute(x, order);
}

/// Reverses the axes of a tensor whose rank is at most 2; eager warns about the others.
Argument transpose_matrix(const Call& call) {
  require(call.self().rank() <= 2, "rank {} is not a matrix's", call.self().rank());
  return transpose(call.self(), 0, -1);
}

Argument unfold(const Call& call) {
  const Tensor& x = call.self();
  const int64_t axis = wrap_axis(call["dimension"].integer(), x.rank());
  const Size size = call["size"].size();
  const Size step = call["step"].size();
  const Size length = x.rank() > 0 ? x.size(axis) : 1;
  require(guard(size >= 0) && guard(size <= length) && guard(step > 0) && guard(step <= INT32_MAX),
          "the window does not fit");
  Geometry result = x.geometry();
  if (x.rank() > 0) result = result.sliced(axis, 0, (length - size) / step + 1, step);
  result.sizes.push_back(size);
  result.strides.push_back(x.rank() > 0 ? x.strides()[axis] : 1);
  return x.view(std::move(result));
}

Argument as_strided(const Call& call) {
  const Tensor& x = call.self();
  // Only the part of outside memory that the tensor spans is known here.
  require(call["storage_offset"].is_none() || x.storage()->kind() == Storage::Kind::Fresh,
          "an absolute offset into an input");
  const Geometry result{checked_shape(call["size"].sizes()), call["stride"].sizes(),
                        call["storage_offset"].size_or(x.geometry().offset)};
  const auto is_valid = [](const Size& n) { return guard(n >= 0) && guard(n <= INT32_MAX); };
  require(result.sizes.size() == result.strides.size() && is_valid(result.offset) &&
              std::ranges::all_of(result.strides, is_valid) && is_valid(result.numel()) &&
              (is_empty(result.sizes) || guard(result.last() < x.storage()->contents()->numel())),
          "the window leaves the tensor's memory");
  return x.view(result);
}

Argument broadcast_tensors(const Call& call) {
  std::vector<Tensor> tensors = call[0].tensors();
  Shape shape;
  for (const Tensor& x : tensors) shape = ir::broadcast_shapes(shape, x.sizes());
  for (Tensor& x : tensors)
    if (!guard_equal(x.sizes(), shape)) x = expand(x, shape);
  return tensors;
}

Argument meshgrid(const Call& call) {
  std::vector<Tensor> grids = call[0].tensors();
  const std::string& indexing = call["indexing"].string();
  require(!grids.empty() && (indexing == "ij" || indexing == "xy"), "the arguments make no grid");
  const bool is_swapped = indexing == "xy" && grids.size() > 1;
  if (is_swapped) std::swap(grids[0], grids[1]);
  Shape shape;
  for (const Tensor& x : grids) {
    require(x.rank() <= 1 && x.dtype() == grids[0].dtype(), "expected vectors of one dtype");
    shape.push_back(x.numel());
  }
  for (size_t axis = 0; axis < grids.size(); ++axis) {
    Shape line(shape.size(), 1);
    line[axis] = shape[axis];
    grids[axis] = expand(view(grids[axis], line), shape);
  }
  if (is_swapped) std::swap(grids[0], grids[1]);
  return grids;
}

void define_reshapes(Table& table) {
  const auto viewed = [](const Call& call) { return view(call.self(), target_shape(call)); };
  const auto reshaped = [](const Call& call) { return reshape(call.self(), target_shape(call)); };
  const auto raveled = [](const Call& call) { return view(contiguous(call.self()), {-1}); };
  table.define("view view_as", viewed);
  table.define("_unsafe_view", viewed).aliasing(Aliasing::Undeclared);
  table.define("reshape reshape_as", reshaped).aliasing(Aliasing::ViewOrCopy);
  table.define("flatten.using_ints", flatten).aliasing(Aliasing::ViewOrCopy);
  table.define("ravel", raveled).aliasing(Aliasing::ViewOrCopy);
  table.define("unflatten.int", unflatten);
  table.define("squeeze squeeze.dim squeeze.dims", squeeze).in_place_view();
  table
      .define("unsqueeze",
              [](const Call& call) { return unsqueeze(call.self(), call[1].integer()); })
      .in_place_view();
  table.define("expand expand_as broadcast_to",
               [](const Call& call) { return expand(call.self(), target_shape(call)); });
  table.define("broadcast_tensors", broadcast_tensors).aliasing(Aliasing::Undeclared);
  table.define("meshgrid.indexing", meshgrid).aliasing(Aliasing::Undeclared);
}

void define_permutations(Table& table) {
  table.define("permute",
               [](const Call& call) { return permute(call.self(), call[1].integers()); });
  table
      .define("transpose.int swapaxes swapdims",
              [](const Call& call) {
                return transpose(call.self(), call[1].integer(), call[2].integer());
              })
      .in_place_view("transpose_ swapaxes_ swapdims_");
  table.define("t", transpose_matrix).in_place_view();
  table.define("numpy_T numpy_T.a matrix_H matrix_H.a", [](const Call& call) {
    require(call.self().rank() == 2, "rank {} is not a matrix's", call.self().rank());
    return transpose_matrix(call);
  });
  table.define("mT mT.a mH mH.a adjoint",
               [](const Call& call) { return transpose(call.self(), -2, -1); });
  table.define("movedim.int movedim.intlist moveaxis.int moveaxis.intlist", move_axes);
}

/// A view of part of a tensor, and `name_scatter`, which replaces that part in a copy.
void define_part(Table& table, std::string_view schema, std::string_view scatter,
                 Tensor (*part)(const Tensor&, const Call&)) {
  table.define(schema, [part](const Call& call) { return part(call.self(), call); });
  table.define(scatter, [part](const Call& call) {
    Tensor result = clone_for_writing(call.self());
    const Tensor target = part(result, call);
    require(guard_equal(target.sizes(), call["src"].tensor().sizes()), "src's shape is not {}",
            target.sizes());
    target.write(call["src"].tensor().read());
    return result;
  });
}

void define_parts(Table& table) {
  define_part(table, "slice.Tensor", "slice_scatter", [](const Tensor& x, const Call& call) {
    return slice(x, call["dim"].integer(), call["start"].size_or(0), call["end"].size_or(INT64_MAX),
                 call["step"].size());
  });
  define_part(table, "select.int", "select_scatter", [](const Tensor& x, const Call& call) {
    return select(x, call["dim"].integer(), call["index"].size());
  });
  define_part(table, "diagonal", "diagonal_scatter", [](const Tensor& x, const Call& call) {
    return diagonal(x, call["offset"].integer(), call["dim1"].integer(), call["dim2"].integer());
  });
  table.define("narrow", [](const Call& call) {
    return narrow(call.self(), call["dim"].integer(), call["start"].size(), call["length"].size());
  });
  table.define("unfold", unfold);
  table.define("as_strided", as_strided);
}

}  // namespace

void define_views(Table& table) {
  table.begin_heading("Views");
  define_reshapes(table);
  define_permutations(table);
  define_parts(table);
  table.define("alias", [](const Call& call) { return call.self().view(call.self().geometry()); });
  table.define("detach", [](const Call& call) { return call.self().detach(); });
}

}  // namespace braid::ops
