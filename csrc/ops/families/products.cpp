#include <algorithm>

#include <fmt/ranges.h>

#include "ir/gradients/slopes.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/pointwise.h"
#include "ops/product.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

Tensor rounded_like(Value result, const Tensor& x) {
  return make_tensor(ir::cast(result, x.dtype()));
}

Argument linear(const Call& call) {
  const Tensor& x = call.self();
  const Value bias = read_optional(call["bias"].optional_tensor());
  return rounded_like(project(x.read(), call["weight"].tensor().read(), bias), x);
}

Argument matmul(const Call& call) {
  return rounded_like(product(call.self().read(), call[1].tensor().read()), call.self());
}

struct Ranks {
  int64_t left;
  int64_t right;
};

/// The product for the ops that take fixed ranks and do not broadcast.
Value strict_product(const Tensor& a, const Tensor& b, Ranks ranks) {
  require(a.rank() == ranks.left && b.rank() == ranks.right &&
              (ranks.left < 3 || guard(a.size(0) == b.size(0))),
          "cannot multiply {} by {}", a.sizes(), b.sizes());
  return product(a.read(), b.read());
}

Lowering multiplying(Ranks ranks) {
  return [ranks](const Call& call) {
    return rounded_like(strict_product(call.self(), call[1].tensor(), ranks), call.self());
  };
}

/// beta * self + alpha * `term`. A zero factor hides even NaN.
Tensor accumulate(const Call& call, Value term) {
  const Tensor& self = call.self();
  require(self.dtype() == call[1].tensor().dtype(), "the operands differ in dtype");
  const auto scaled = [&](Value x, const Argument& factor) {
    require(ir::is_float(x->dtype) || !factor.is_real(), "integers are scaled by a float");
    return factor.real() == 0 ? ir::full(call.graph, int64_t{0}, x->dtype, x->shape)
                              : x * factor.value(call.graph, x->dtype);
  };
  const Value start = scaled(ir::expand(self.read_widened(), term->shape), call["beta"]);
  return rounded_like(scaled(term, call["alpha"]) + start, self);
}

Lowering accumulating(Ranks ranks) {
  return [ranks](const Call& call) {
    return accumulate(call, strict_product(call[1].tensor(), call[2].tensor(), ranks));
  };
}

Argument addbmm(const Call& call) {
  const Value products = strict_product(call[1].tensor(), call[2].tensor(), {3, 3});
  return accumulate(call, ir::select_index(sum(products, {0}), 0, 0));
}

Argument outer(const Call& call) {
  const Tensor& a = call.self();
  const Tensor& b = call[1].tensor();
  require(a.rank() == 1 && b.rank() == 1, "the operands are not vectors");
  const Operands x(call, Domain::Any, {reshape(a, {a.numel(), 1}), b});
  return x.result(x[0] * x[1]);
}

/// x as a matrix whose columns are the `summed` axes. The sizes of the others join `kept`.
Value as_matrix(Value x, const Axes& summed, Shape& kept) {
  Axes order = ir::all_axes(x->rank());
  std::erase_if(order, [&](int64_t axis) { return std::ranges::count(summed, axis) > 0; });
  const Shape shape = {extent(x, order), extent(x, summed)};
  for (const int64_t axis : order) kept.push_back(x->shape[axis]);
  order.insert(order.end(), summed.begin(), summed.end());
  return ir::reshape(ir::permute(x, order), shape);
}

Tensor contract(const Tensor& a, const Tensor& b, const Axes& a_dims, const Axes& b_dims) {
  require(std::ranges::equal(a_dims, b_dims,
                             [&](int64_t i, int64_t j) { return guard(a.size(i) == b.size(j)); }),
          "cannot contract {} of {} with {} of {}", a_dims, a.sizes(), b_dims, b.sizes());
  Shape shape;
  const Value left = as_matrix(a.read(), wrap_axes(a_dims, a.rank()), shape);
  const Value right = as_matrix(b.read(), wrap_axes(b_dims, b.rank()), shape);
  return rounded_like(ir::reshape(project(left, right), shape), a);
}

Argument tensordot(const Call& call) {
  return contract(call.self(), call[1].tensor(), call[2].integers(), call[3].integers());
}

Argument inner(const Call& call) {
  if (call.self().rank() > 0 && call[1].tensor().rank() > 0) {
    return contract(call.self(), call[1].tensor(), {-1}, {-1});
  }
  return binary(Domain::Any, ir::Op::Mul)(call);
}

Argument bilinear(const Call& call) {
  const Tensor& x = call.self();
  const Tensor& y = call[1].tensor();
  const Tensor& weight = call["weight"].tensor();
  const Tensor bias = call["bias"].optional_tensor();
  const auto batch = [](const Tensor& z) { return Shape(z.sizes().begin(), z.sizes().end() - 1); };
  require(weight.rank() == 3 && x.rank() == y.rank() && guard(x.size(-1) == weight.size(1)) &&
              guard_equal(batch(x), batch(y)) &&
              (!bias || guard_equal(bias.sizes(), {weight.size(0)})),
          "the shapes do not suit a weight of shape {}", weight.sizes());
  require(x.dtype() == y.dtype() && (!bias || bias.dtype() == x.dtype()), "the dtypes differ");

  Shape shape;
  const Value rows = as_matrix(y.read(), {y.rank() - 1}, shape);
  shape.insert(shape.end(), {weight.size(0), weight.size(1)});
  Shape unused;
  const Value halfway = ir::reshape(project(rows, as_matrix(weight.read(), {2}, unused)), shape);
  const Value terms = halfway * ir::unsqueeze(x.read_widened(), x.rank() - 1);
  const Value result = ir::select_index(sum(terms, {x.rank()}), x.rank(), 0);
  return rounded_like(bias ? result + bias.read_widened() : result, x);
}

Argument unpack_panels(const Call& call) {
  const Tensor& panels = call.self();
  const int64_t last = panels.rank() - 1;
  require(last >= 2, "the panels are not a weight's");
  Axes order = ir::all_axes(last - 1);
  order.insert(order.begin() + 1, {last, last - 1});
  const Value weight = ir::permute(panels.read(), order);
  Shape shape(weight->shape.begin() + 1, weight->shape.end());
  shape[0] *= panels.size(0);
  return make_tensor(ir::reshape(weight, shape));
}

/// Whether to measure Euclidean distances as |a|^2 + |b|^2 - 2ab. That is a matrix product, but it
/// cancels for near points, so it is used only where eager uses it too.
bool expands_the_square(const Call& call, Value a, Value b) {
  enum Mode : uint8_t { kIfManyPoints, kAlways, kNever };
  constexpr int64_t kFewPoints = 25;  // as in eager's `cdist_impl`
  // So many float32 coordinates fit the widest vector, so a product would save few instructions.
  constexpr int64_t kFewCoordinates = 16;
  const int64_t mode = call["compute_mode"].integer_or(kIfManyPoints);
  require(mode >= kIfManyPoints && mode <= kNever, "compute_mode is out of range");
  const auto has_many_points = [](Value x) { return guard(x->shape[x->rank() - 2] > kFewPoints); };
  return call["p"].real() == 2 && guard(a->shape.back() > kFewCoordinates) &&
         (mode == kAlways || (mode == kIfManyPoints && (has_many_points(a) || has_many_points(b))));
}

/// With few coordinates and many points, a transposed copy saves summing across lanes.
Value with_points_in_lanes(Value b, Value a) {
  constexpr int64_t kManyPoints = 16;
  constexpr int64_t kManyCoordinates = 128;
  const int64_t last = b->rank() - 1;
  const bool repays =
      b->shape[last].typical() < kManyCoordinates &&
      std::min(a->shape[a->rank() - 2].typical(), b->shape[last - 1].typical()) >= kManyPoints;
  return repays ? ir::transpose(ir::copy(ir::transpose(b, last - 1, last)), last - 1, last) : b;
}

Argument cdist(const Call& call) {
  const Value a = call.self().read();
  const Value b = call[1].tensor().read();
  const double p = call["p"].real();
  require(a->rank() >= 2 && b->rank() >= 2 && guard(a->shape.back() == b->shape.back()) &&
              !is_empty(a->shape),
          "cannot measure between {} and {}", a->shape, b->shape);
  require(a->dtype == b->dtype && ir::is_float(a->dtype) && !ir::is_half(a->dtype),
          "the points are not float32 or 64");
  require(p >= 0, "p is negative");

  if (expands_the_square(call, a, b)) {
    const Value columns = ir::transpose(b, b->rank() - 2, b->rank() - 1);
    const Value squares = sum(a * a, {a->rank() - 1}) + sum(columns * columns, {b->rank() - 2});
    return make_tensor(root_of_squares(relu(fma(product(a, columns), -2, squares))));
  }
  const Value differences =
      ir::unsqueeze(a, a->rank() - 1) - ir::unsqueeze(with_points_in_lanes(b, a), b->rank() - 2);
  const int64_t last = differences->rank() - 1;
  Value distances = vector_norm(differences, {last}, p);
  if (std::isinf(p)) {  // Unlike a norm's, its ties each get the whole gradient.
    distances = with_gradient(distances, {differences}, [=](Value g, Value y) {
      return std::vector{where(equal(abs(differences), y), g * sign(differences), 0)};
    });
  }
  return make_tensor(ir::select_index(distances, last, 0));
}

}  // namespace

void define_products(Table& table) {
  using enum Autocast;
  table.begin_heading("Products");
  table.define("linear", linear).autocast(ToHalf);
  table.define("matmul", matmul).autocast(ToHalf);
  table.define("linalg_matmul", matmul).autocast(InnerSteps);
  table.define("dot vdot", multiplying({1, 1}));
  table.define("mv", multiplying({2, 1}));
  table.define("mm", multiplying({2, 2})).autocast(ToHalf);
  table.define("bmm", multiplying({3, 3})).autocast(ToHalf);
  table.define("addmv", accumulating({2, 1})).in_place();
  table.define("addmm", accumulating({2, 2})).autocast(ToHalf).in_place();
  table.define("baddbmm", accumulating({3, 3})).autocast(ToHalf).in_place();
  table.define("addbmm", addbmm).autocast(ToHalf).in_place();
  table.define("braid::unpack_panels", unpack_panels);
  table.define("outer ger", outer);
  table.define("inner", inner).autocast(InnerSteps);
  table.define("tensordot", tensordot).autocast(InnerSteps);
  table.define("bilinear", bilinear).autocast(InnerSteps);
  table.define("cdist", cdist).autocast(ToFloat32);
  table.define("_cdist_forward", cdist).autocast(InnerSteps);
}

}  // namespace braid::ops
