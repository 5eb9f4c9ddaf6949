#include "ops/families.h"
#include "ops/pointwise.h"
#include "ops/views.h"

// Eager builds most of these from other ops. Doing the same gives its rounding and its strides.

namespace braid::ops {
namespace {

Tensor combine(const Call& call, std::string_view schema, const Argument& a, const Argument& b) {
  return run(call, schema, {{"self", a}, {"other", b}, {"alpha", int64_t{1}}}).tensor();
}

Tensor length(const Call& call, const Tensor& x, const Argument& order, const Argument& dim,
              const Argument& keepdim) {
  return run(call, "aten::linalg_vector_norm",
             {{"self", x}, {"ord", order}, {"dim", dim}, {"keepdim", keepdim}})
      .tensor();
}

Argument pairwise_distance(const Call& call) {
  const Tensor difference = combine(
      call, "aten::add.Scalar", combine(call, "aten::sub.Tensor", call[0], call[1]), call["eps"]);
  return length(call, difference, call["p"], int64_t{-1}, call["keepdim"]);
}

Argument cosine_similarity(const Call& call) {
  require(call[0].tensor().dtype() == call[1].tensor().dtype(), "the operands' dtypes differ");
  require(call["eps"].real() >= 0, "eps is negative");
  const Shape shape = ir::broadcast_shapes(call[0].tensor().sizes(), call[1].tensor().sizes());
  const auto direction = [&](const Argument& operand) {
    const Tensor x = expand(operand.tensor(), shape);
    const Tensor size = length(call, x, 2.0, call["dim"], true);
    const Tensor floored =
        run(call, "aten::clamp_min", {{"self", size}, {"min", call["eps"]}}).tensor();
    floored.write(with_gradient_of(floored.read(), size.read()));  // Eager hides it from autograd.
    return combine(call, "aten::div.Tensor", x, floored);
  };
  const Tensor products = combine(call, "aten::mul.Tensor", direction(call[0]), direction(call[1]));
  return run(call, "aten::sum.dim_IntList",
             {{"self", products}, {"dim", call["dim"]}, {"dtype", {}}});
}

/// A loss on the difference of two tensors. Its "reduction" is 0 for none, 1 for mean and 2 for
/// sum.
Lowering loss(std::string_view schema) {
  return [schema](const Call& call) -> Argument {
    require_float(call[0].tensor().dtype());
    require_float(call[1].tensor().dtype());
    const Argument each =
        run(call, schema, {{"self", combine(call, "aten::sub.Tensor", call[0], call[1])}});
    const int64_t reduction = call["reduction"].integer();
    require(reduction >= 0 && reduction <= 2, "reduction {} is unknown", reduction);
    return reduction == 0 ? each
                          : run(call, reduction == 1 ? "aten::mean" : "aten::sum",
                                {{"self", each}, {"dtype", {}}});
  };
}

Argument cross(const Call& call) {
  const Tensor& a = call[0].tensor();
  const Tensor& b = call[1].tensor();
  const int64_t axis = wrap_axis(call["dim"].integer(), a.rank());
  require(a.rank() == b.rank() && a.dtype() == b.dtype() && guard(a.size(axis) == 3) &&
              guard(b.size(axis) == 3),
          "expected vectors of length 3 and one dtype");
  const Operands x(call, Domain::Numbers, 2);
  const auto term = [&](int64_t i, int64_t j) {
    return x.rounded(ir::slice(x[0], axis, i % 3, 1) * ir::slice(x[1], axis, j % 3, 1));
  };
  std::vector<Value> components;
  for (const int64_t k : {0, 1, 2})
    components.push_back(ir::cast(term(k + 1, k + 2) - term(k + 2, k + 1), x.dtype()));
  return make_tensor(ir::concat(std::move(components), axis));
}

}  // namespace

void define_distances(Table& table) {
  table.begin_heading("Distances and losses");
  table.define("pairwise_distance", pairwise_distance);
  table.define("cosine_similarity", cosine_similarity);
  table.define("mse_loss", loss("aten::square")).autocast(Autocast::ToFloat32);
  table.define("l1_loss", loss("aten::abs")).autocast(Autocast::ToFloat32);
  table.define("linalg_cross cross", cross);
}

}  // namespace braid::ops
