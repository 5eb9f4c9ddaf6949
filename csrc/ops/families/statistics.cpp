#include <cmath>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/promotion.h"
#include "ops/reduction.h"

namespace braid::ops {
namespace {

using ir::Op;

Argument average(const Call& call) {
  const Reduction reduction(call);
  const DType type = call["dtype"].dtype_or(call.self().dtype());
  require_float(type);
  // Eager skips the conversion to a half and sums in float32.
  return reduction.result(mean(call.self().read(ir::compute_type(type)), reduction.axes()), type);
}

/// The variance, or its root, and the mean.
Argument::List moments(const Call& call, bool takes_root) {
  const Reduction reduction(call);
  const DType type = call.self().dtype();
  require_float(type);
  const Argument& given = call.has("unbiased") ? call["unbiased"] : call["correction"];
  const double correction = given.is_none() ? 1 : given.real();
  require(std::abs(correction) <= INT32_MAX && !call.self().is_empty() &&
              guard(reduction.extent() > static_cast<int64_t>(std::floor(correction))),
          "there are no degrees of freedom");  // Eager warns.

  // Eager works in float64, where the squares of float32 values neither overflow nor vanish.
  const Value x = call.self().read(DType::Float64);
  const Value center = mean(x, reduction.axes());
  const Value freedom = ir::number_like(x, reduction.extent()) - correction;
  const Value variance = sum((x - center) * (x - center), reduction.axes()) / freedom;
  return {reduction.result(takes_root ? root_of_squares(variance) : variance, type),
          reduction.result(center, type)};
}

Tensor norm(const Call& call, const Argument& order) {
  const Reduction reduction(call);
  const DType own = call.self().dtype();
  const DType type = call.optional("dtype").dtype_or(own);
  require_float(own);
  require(promote_types(own, type) == type, "dtype would narrow the input");
  double power = order.is_none() ? 2 : order.real();
  if (power < 0 || std::isinf(power)) reduction.require_elements();
  // Eager takes the magnitude of a lone element, where a power might overflow.
  if (power != 0 && same(reduction.extent(), 1)) power = 1;
  return reduction.result(vector_norm(read_self_as(call, type), reduction.axes(), power), type);
}

/// Only the forms that are norms of vectors: the others need singular values or two reductions.
Argument linalg_norm(const Call& call) {
  const size_t axes = Reduction(call).axes().size();
  const bool is_default = call["ord"].is_none();
  require(axes == 1 || (is_default && (axes == 2 || call["dim"].is_none())), "it is a matrix norm");
  require(!call["dim"].is_list() || !call["dim"].list().empty(), "the list of dims is empty");
  return norm(call, call["ord"]);
}

Argument log_sum_exp(const Call& call) {
  const Reduction reduction(call);
  const DType own = call.self().dtype();
  const DType type = ir::is_float(own) ? own : call.modes.default_dtype;
  require(!call["dim"].list().empty(), "the list of dims is empty");
  const Value x = read_self_as(call, type);
  const Value peak = without_gradient(reduction.fold(Op::Max, x));
  const Value shift = where(equal(abs(peak), kInfinity), 0, peak);
  return reduction.result(log(reduction.fold(Op::Add, exp(x - shift))) + shift, type);
}

}  // namespace

void define_statistics(Table& table) {
  table.begin_heading("Reductions");
  table.define("mean mean.dim", average);
  for (const auto& [name, takes_root] : {std::pair{"var", false}, {"std", true}}) {
    table.define(fmt::format("{0} {0}.dim {0}.correction", name),
                 [=](const Call& call) { return moments(call, takes_root)[0]; });
    table.define(fmt::format("{0}_mean {0}_mean.dim {0}_mean.correction", name),
                 [=](const Call& call) { return moments(call, takes_root); });
  }
  table.define("linalg_vector_norm", [](const Call& call) { return norm(call, call["ord"]); });
  table.define("norm.Scalar norm.ScalarOpt_dim norm.ScalarOpt_dtype norm.ScalarOpt_dim_dtype",
               [](const Call& call) { return norm(call, call["p"]); });
  table.define("frobenius_norm.dim", [](const Call& call) {
    require(call["dim"].list().size() <= 2, "it takes at most two dims");
    return norm(call, 2.0);
  });
  table.define("linalg_norm", linalg_norm);
  table.define("logsumexp special_logsumexp", log_sum_exp);
}

}  // namespace braid::ops
