#include <limits>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/pointwise.h"
#include "ops/reduction.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

Lowering along_dim(Value (*formula)(Value, int64_t)) {
  return [formula](const Call& call) -> Argument {
    require(!call.flag("half_to_float"), "half_to_float is set");
    const DType type = call.optional("dtype").dtype_or(call.self().dtype());
    require_float(type);
    const Value x = read_self_as(call, type);
    const Value result = formula(as_row(x), wrap_axis(call["dim"].integer(), x->rank()));
    return make_tensor(ir::reshape(ir::cast(result, type), x->shape));
  };
}

/// The trailing axes that "normalized_shape" describes.
Axes normalized_axes(const Call& call) {
  const Tensor& x = call.self();
  const Shape shape = call["normalized_shape"].sizes();
  const int64_t first = x.rank() - std::ssize(shape);
  require(!shape.empty() && first >= 0 &&
              guard_equal(shape, {x.sizes().begin() + first, x.sizes().end()}),
          "shape {} does not end in {}", x.sizes(), shape);
  require_float(x.dtype());
  Axes axes = ir::all_axes(x.rank());
  axes.erase(axes.begin(), axes.begin() + first);
  return axes;
}

Value read_parameter(const Call& call, std::string_view name, DType type) {
  if (call[name].is_none()) return {};
  const Tensor& parameter = call[name].tensor();
  require(
      guard_equal(parameter.sizes(), call["normalized_shape"].sizes()) && parameter.dtype() == type,
      "{} has the wrong shape or dtype", name);
  return parameter.read_widened();
}

/// The result, the mean and the inverse deviation.
Argument::List layer_norm(const Call& call) {
  const Axes axes = normalized_axes(call);
  const DType type = call.self().dtype();
  // A half input may have float32 parameters.
  const Tensor first = call[call["weight"].is_none() ? "bias" : "weight"].optional_tensor();
  const DType parameter_type =
      first && first.dtype() == ir::compute_type(type) ? first.dtype() : type;

  const Value x = call.self().read_widened();
  require(guard(extent(x, axes) > 0), "the rows are empty");
  const Normalized rows = normalize(x, axes, call["eps"].like(x));
  const Value result = affine(rows.value, read_parameter(call, "weight", parameter_type),
                              read_parameter(call, "bias", parameter_type));
  const auto statistic = [&](Value value) {
    return make_tensor(ir::cast(without_gradient(value), parameter_type));
  };
  return {make_tensor(ir::cast(result, type)), statistic(rows.mean),
          statistic(rows.inverse_deviation)};
}

Argument rms_norm(const Call& call) {
  const Axes axes = normalized_axes(call);
  const Tensor& input = call.self();
  const Value x = input.read_widened();
  const Argument usual_eps = x->dtype == DType::Float64
                                 ? std::numeric_limits<double>::epsilon()
                                 : double{std::numeric_limits<float>::epsilon()};
  const Value eps = (call["eps"].is_none() ? usual_eps : call["eps"]).like(x);
  const Value scale = 1 / sqrt(mean(x * x, axes) + eps);
  const Value result = affine(x * scale, read_parameter(call, "weight", input.dtype()), {});

  // Eager composes this op from pointwise ones, whose layout it therefore has.
  const Geometry scales{scale->shape, strides_for(scale->shape)};
  Tensor scaled = elementwise_result(ir::cast(result, input.dtype()),
                                     std::array{geometry_as(input, x->dtype), scales});
  if (const Tensor weight = call["weight"].optional_tensor())
    scaled = elementwise_result(scaled.read(), std::array{scaled.geometry(), weight.geometry()});
  const MemoryFormat format = suggest_memory_format(input);
  return format == MemoryFormat::Contiguous ? contiguous(scaled) : scaled;
}

}  // namespace

void define_row_norms(Table& table) {
  table.begin_heading("Softmax and normalisation");
  table.define("softmax.int _softmax special_softmax", along_dim(softmax));
  table.define("_safe_softmax", along_dim(safe_softmax));
  table.define("log_softmax.int _log_softmax special_log_softmax", along_dim(log_softmax));
  table.define("layer_norm", [](const Call& call) { return layer_norm(call)[0]; });
  table.define("native_layer_norm", layer_norm);
  table.define("rms_norm", rms_norm);
}

}  // namespace braid::ops
