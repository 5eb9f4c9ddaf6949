#include <algorithm>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/pointwise.h"
#include "ops/promotion.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

/// `cat` ignores the shape of a 1-d empty tensor, though not its dtype.
bool is_skipped(const Tensor& x) { return x.rank() == 1 && x.is_empty(); }

Tensor cat(const Call& call, const std::vector<Tensor>& tensors, int64_t dim) {
  require(!tensors.empty(), "the list is empty");
  const DType type = result_type(tensors, call.modes.default_dtype);
  MemoryFormat format = suggest_memory_format(tensors[0]);
  std::vector<Value> pieces;
  for (const Tensor& x : tensors) {
    require(x.rank() > 0, "a 0-dim tensor cannot be concatenated");
    if (suggest_memory_format(x) != format) format = MemoryFormat::Contiguous;
    if (!is_skipped(x)) pieces.push_back(x.read(type));
  }
  if (pieces.empty()) pieces.push_back(tensors[0].read(type));

  Shape shape = pieces[0]->shape;
  const int64_t axis = wrap_axis(dim, std::ssize(shape));
  for (const Value piece : pieces) {
    if (piece->rank() == std::ssize(shape)) shape[axis] = piece->shape[axis];
    require(guard_equal(piece->shape, shape), "shapes {} and {} do not match", pieces[0]->shape,
            piece->shape);
  }
  return make_tensor(ir::concat(std::move(pieces), axis), format);
}

Argument stack(const Call& call) {
  std::vector<Tensor> tensors = call[0].tensors();
  require(!tensors.empty(), "the list is empty");
  Shape shape = tensors[0].sizes();
  const int64_t axis = wrap_axis(call["dim"].integer(), std::ssize(shape) + 1);
  for (const Tensor& x : tensors)
    require(guard_equal(x.sizes(), shape), "shapes {} and {} differ", shape, x.sizes());

  // Where it can, eager concatenates along the next axis and splits that, which gives other
  // strides.
  if (axis < std::ssize(shape)) {
    shape.insert(shape.begin() + axis, std::ssize(tensors));
    return reshape(cat(call, tensors, axis), shape);
  }
  for (Tensor& x : tensors) x = unsqueeze(x, axis);
  return cat(call, tensors, axis);
}

/// The call's tensors, with leading axes added to make up `rank`.
std::vector<Tensor> at_least(const Call& call, int64_t rank) {
  std::vector<Tensor> tensors = call[0].tensors();
  require(!tensors.empty(), "the list is empty");
  for (Tensor& x : tensors)
    while (x.rank() < rank) x = unsqueeze(x, 0);
  return tensors;
}

Argument diff(const Call& call) {
  Tensor x = call.self();
  const int64_t dim = call["dim"].integer();
  const int64_t times = call["n"].integer();
  std::vector<Tensor> pieces = {call["prepend"].optional_tensor(), x,
                                call["append"].optional_tensor()};
  std::erase_if(pieces, [](const Tensor& piece) { return !piece; });
  require(times > 0 && std::ranges::all_of(
                           pieces, [&](const Tensor& piece) { return piece.rank() == x.rank(); }),
          "n is not positive, or the ranks differ");
  if (pieces.size() > 1) x = cat(call, pieces, dim);
  for (int64_t done = 0; done < times && guard(x.size(dim) > 0); ++done) {
    const Operands pair(call, Domain::Any, {slice(x, dim, 1, x.size(dim)), slice(x, dim, 0, -1)});
    x = pair.result(x.dtype() == DType::Bool ? pair[0] ^ pair[1] : pair[0] - pair[1]);
  }
  require(!x.is_same(call.self()), "the axis is empty");
  return x;
}

Argument flip(const Call& call) {
  const Tensor& x = call.self();
  Value value = x.read();
  for (const int64_t axis : wrap_axes(call["dims"].integers(), x.rank()))
    if (x.rank() > 0) value = ir::flip(value, axis);
  return make_tensor(value, strides_like(x));
}

Tensor roll_along(const Call& call, const Tensor& x, const Size& shift, int64_t dim) {
  const Size size = x.size(dim);
  const bool is_short = guard(shift < size) && guard(shift > -size);
  const Size start = !is_short ? -shift % size : guard(shift > 0) ? size - shift : -shift;
  return cat(call, {narrow(x, dim, start, size - start), narrow(x, dim, 0, start)}, dim);
}

Argument roll(const Call& call) {
  Tensor x = call.self();
  const Shape shifts = call["shifts"].sizes();
  const std::vector<int64_t> dims = call["dims"].integers();
  require(shifts.size() == std::max<size_t>(dims.size(), 1), "shifts and dims differ in length");
  if (x.is_empty()) return dims.empty() ? make_tensor(x.read()) : clone(x);
  if (dims.empty()) return reshape(roll_along(call, reshape(x, {-1}), shifts[0], 0), x.sizes());
  for (size_t k = 0; k < dims.size(); ++k) x = roll_along(call, x, shifts[k], dims[k]);
  return x;
}

Tensor repeat(const Tensor& x, const Shape& times) {
  require(std::ssize(times) >= x.rank(), "{} has fewer repeats than rank {}", times, x.rank());
  Value value = x.read();
  while (value->rank() < std::ssize(times)) value = ir::unsqueeze(value, 0);
  for (int64_t axis = 0; axis < value->rank(); ++axis)
    value = repeat_along(value, axis, times[axis], Repeated::Whole);
  return make_tensor(value);
}

Argument tile(const Call& call) {
  Shape times = call[1].sizes();
  while (std::ssize(times) < call.self().rank()) times.insert(times.begin(), 1);
  return repeat(call.self(), times);
}

Argument repeat_interleave(const Call& call) {
  const Tensor x = call["dim"].is_none() ? reshape(call.self(), {-1}) : call.self();
  require(x.rank() > 0, "a 0-dim tensor has no dim to repeat along");
  const int64_t axis = wrap_axis(call["dim"].integer_or(0), x.rank());
  const Value value = repeat_along(x.read(), axis, call["repeats"].size(), Repeated::EachElement);
  require(guard(call["output_size"].size_or(value->shape[axis]) == value->shape[axis]),
          "output_size is wrong");
  return make_tensor(value);
}

Lowering triangle(bool upper) {
  return [upper](const Call& call) -> Argument {
    const Value x = call.self().read();
    require(x->rank() >= 2, "rank {} is not a matrix's", x->rank());
    const Shape matrix(x->shape.end() - 2, x->shape.end());
    const Value offset =
        ir::coordinate(call.graph, matrix, 1) - ir::coordinate(call.graph, matrix, 0);
    const Value diagonal = call["diagonal"].like(offset);
    return make_tensor(where(upper ? offset >= diagonal : offset <= diagonal, x, 0));
  };
}

/// Zeros, with x's last axis laid along a diagonal of two new ones.
Tensor embed_diagonal(const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
  require(offset > INT32_MIN && offset < INT32_MAX, "offset {} is out of range", offset);
  const Size side = x.size(-1) + std::abs(offset);
  Axes axes = wrap_axes({dim1, dim2}, x.rank() + 1);
  std::ranges::sort(axes);
  Shape shape(x.sizes().begin(), x.sizes().end() - 1);
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, side);

  const Value value = x.read();
  Tensor result = make_tensor(ir::full(*value->graph, int64_t{0}, x.dtype(), checked_shape(shape)));
  diagonal(result, offset, dim1, dim2).write(value);
  return result;
}

Argument diag(const Call& call) {
  const Tensor& x = call.self();
  const int64_t offset = call["diagonal"].integer();
  require(x.rank() == 1 || x.rank() == 2, "rank {} is neither a vector's nor a matrix's", x.rank());
  return x.rank() == 1 ? embed_diagonal(x, offset, 0, 1)
                       : make_tensor(diagonal(x, offset, 0, 1).read());
}

/// Views x as `split`, permutes that, and packs it as `merged` in x's memory format.
Tensor shuffle(const Tensor& x, const Shape& split, const Axes& order, const Shape& merged) {
  require(!x.is_empty(), "the tensor is empty");
  return make_tensor(ir::reshape(ir::permute(ir::reshape(x.read(), split), order), merged),
                     suggest_memory_format(x));
}

Shape with_image(const Tensor& x, const Size& channels, const Size& height, const Size& width) {
  Shape shape(x.sizes().begin(), x.sizes().end() - 3);
  shape.insert(shape.end(), {channels, height, width});
  return shape;
}

Size image_count(const Tensor& x) { return ir::numel(with_image(x, 1, 1, 1)); }

Argument pixel_shuffle(const Call& call) {
  const Tensor& x = call.self();
  const int64_t r = call[1].integer();
  require(r > 0 && guard(r <= x.size(-3)) && guard(x.size(-3) % (Size(r) * r) == 0),
          "factor {} does not suit the channels", r);
  const auto [c, h, w] = std::array{x.size(-3) / (r * r), x.size(-2), x.size(-1)};
  return shuffle(x, {image_count(x), c, r, r, h, w}, {0, 1, 4, 2, 5, 3},
                 with_image(x, c, h * r, w * r));
}

Argument pixel_unshuffle(const Call& call) {
  const Tensor& x = call.self();
  const int64_t r = call[1].integer();
  require(r > 0 && guard(x.size(-2) % r == 0) && guard(x.size(-1) % r == 0),
          "factor {} does not suit the image", r);
  const auto [c, h, w] = std::array{x.size(-3), x.size(-2) / r, x.size(-1) / r};
  return shuffle(x, {image_count(x), c, h, r, w, r}, {0, 1, 3, 5, 2, 4},
                 with_image(x, c * r * r, h, w));
}

Argument channel_shuffle(const Call& call) {
  const Tensor& x = call.self();
  const int64_t groups = call["groups"].integer();
  require(x.rank() > 2 && groups > 0 && guard(x.size(1) % groups == 0),
          "{} groups do not suit the channels", groups);
  const Size pixels = ir::numel(std::span(x.sizes()).subspan(2));
  return shuffle(x, {x.size(0), groups, x.size(1) / groups, pixels}, {0, 2, 1, 3}, x.sizes());
}

}  // namespace

void define_copies(Table& table) {
  table.begin_heading("Copies");
  table
      .define("cat concat concatenate",
              [](const Call& call) { return cat(call, call[0].tensors(), call["dim"].integer()); })
      .autocast(Autocast::ToWidest);
  table.define("stack", stack).autocast(Autocast::ToWidest);
  table.define("hstack", [](const Call& call) {
    const std::vector<Tensor> tensors = at_least(call, 1);
    return cat(call, tensors, tensors[0].rank() == 1 ? 0 : 1);
  });
  table.define("vstack row_stack",
               [](const Call& call) { return cat(call, at_least(call, 2), 0); });
  table.define("diff", diff);
  table.define("flip", flip);
  table.define("roll", roll);
  table.define("repeat", [](const Call& call) { return repeat(call.self(), call[1].sizes()); });
  table.define("tile", tile);
  table.define("repeat_interleave.self_int", repeat_interleave);
  table.define("triu", triangle(true)).in_place();
  table.define("tril", triangle(false)).in_place();
  table.define("diag", diag);
  table.define("diag_embed", [](const Call& call) {
    return embed_diagonal(call.self(), call["offset"].integer(), call["dim1"].integer(),
                          call["dim2"].integer());
  });
  table.define("pixel_shuffle", pixel_shuffle);
  table.define("pixel_unshuffle", pixel_unshuffle);
  table.define("channel_shuffle", channel_shuffle);
}

}  // namespace braid::ops
