#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/pointwise.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

using enum Domain;

/// A parameter as eager has it when it converts it to the tensor's own dtype.
Value rounded_parameter(const Call& call, std::string_view name, Value x) {
  return ir::cast(call[name].value(call.graph, call.self().dtype()), x->dtype);
}

Value hardtanh(Value x, const Call& call) {
  // Integer tensors truncate their bounds, and unsigned ones refuse negative bounds.
  for (const std::string_view bound : {"min_val", "max_val"})
    require(x->dtype != DType::UInt8 || call[bound].real() >= 0, "{} is negative", bound);
  return saturate(x, rounded_parameter(call, "min_val", x), rounded_parameter(call, "max_val", x));
}

Value leaky(Value x, ir::Term slope) { return where(x > 0, x, x * slope); }

Value elu(Value x, ir::Term alpha, ir::Term scale, ir::Term input_scale) {
  const Value y = where(x > 0, x, expm1(x * input_scale) * alpha) * scale;
  return with_gradient(y, x, [=](Value g) {
    return where(x > 0, g, g * exp(where(x >= 0, 0, x) * input_scale) * alpha * input_scale) *
           scale;
  });
}

Value selu(Value x) {
  constexpr double kAlpha = 1.6732632423543772;
  constexpr double kScale = 1.0507009873554805;
  return elu(x, kAlpha, kScale, 1);
}

Value celu(Value x, const Call& call) {
  const double alpha = call["alpha"].real();
  require(alpha != 0, "alpha is zero");
  return elu(x, alpha, 1, 1 / alpha);
}

Value gelu_of_kind(Value x, const Call& call) {
  const std::string& kind = call["approximate"].string();
  require(kind == "none" || kind == "tanh", "approximation '{}' is unknown", kind);
  return kind == "tanh" ? gelu_tanh(x) : gelu(x);
}

Value scaled_softplus(Value x, const Call& call) {
  const Value beta = call["beta"].like(x);
  return where(x * beta > call["threshold"].like(x), x, softplus(x * beta) / beta);
}

Value mish(Value x) {
  // With e = exp(x), tanh(log(1 + e)) is n / (n + 2) for n = e * (e + 2).
  constexpr double kSaturated = 20;  // Here 2 / n is below 2^-53, so the ratio rounds to 1.
  const Value e = exp(minimum(x, kSaturated));
  const Value n = e * (e + 2);
  return x * (n / (n + 2));
}

Value hardshrink(Value x, const Call& call) {
  const Value limit = rounded_parameter(call, "lambd", x);
  return with_gradient(where(abs(x) <= limit, 0, x), x,
                       [=](Value g) { return where(abs(x) > limit, g, 0); });
}

Value softshrink(Value x, const Call& call) {
  const double size = call["lambd"].real();
  require(size >= 0 && size < kInfinity, "lambd is negative or not finite");
  const Value limit = rounded_parameter(call, "lambd", x);
  return x - clamp(x, -limit, limit);
}

Argument prelu(const Call& call) {
  const Tensor& x = call.self();
  const Tensor& weight = call["weight"].tensor();
  require(weight.dtype() == x.dtype(), "the weight's dtype differs");
  const Size channels = x.rank() > 1 ? x.size(1) : 1;
  require(weight.rank() <= 1 && (same(weight.numel(), 1) || guard(weight.numel() == channels)),
          "{} slopes do not suit {} channels", weight.numel(), channels);
  Shape per_channel(x.rank(), 1);
  if (x.rank() > 1) per_channel[1] = weight.numel();
  const Operands operands(call, Floats, {x, reshape(weight, per_channel)});
  return operands.result(leaky(operands[0], operands[1]));
}

Argument glu(const Call& call) {
  const Tensor& x = call.self();
  const int64_t axis = wrap_axis(call["dim"].integer(), x.rank());
  const Size half = x.size(axis) / 2;
  require(guard(x.size(axis) % 2 == 0), "the halved dim has odd size");
  const Operands halves(
      call, Floats,
      {x.view(x.geometry().sliced(axis, 0, half)), x.view(x.geometry().sliced(axis, half, half))});
  return halves.result(halves[0] * sigmoid(halves[1]));
}

Argument log_sigmoid(const Call& call) {
  require_float(call.self().dtype());
  return make_tensor(ir::cast(-softplus(-call.self().read_widened()), call.self().dtype()));
}

Argument inactive_dropout(const Call& call) {
  const double probability = call["p"].real();
  require(probability >= 0 && probability <= 1, "p is not a probability");
  return call.self();
}

void define_piecewise_linear(Table& table) {
  table.define("relu", unary(Numbers, relu)).in_place().keeps_dtype_and_shape();
  table
      .define("relu6",
              preserving_strides(unary(Numbers, [](Value x) { return saturate(x, 0, 6); })))
      .in_place()
      .keeps_dtype_and_shape();
  table.define("hardtanh", preserving_strides(unary(Numbers, hardtanh)))
      .in_place()
      .keeps_dtype_and_shape();
  table
      .define("leaky_relu", unary(Floats,
                                  [](Value x, const Call& call) {
                                    return leaky(x, call["negative_slope"].like(x));
                                  }))
      .in_place()
      .keeps_dtype_and_shape();
  table.define("prelu", prelu).autocast(Autocast::ToHalf);
  table
      .define("threshold", unary(Numbers,
                                 [](Value x, const Call& call) {
                                   return where(x <= call["threshold"].like(x),
                                                rounded_parameter(call, "value", x), x);
                                 }))
      .in_place();
  table
      .define("hardsigmoid",
              unary(Floats, [](Value x) { return saturate(x + 3, 0, 6) * (1.0 / 6); }))
      .in_place()
      .keeps_dtype_and_shape();
  table
      .define("hardswish",
              unary(Floats, [](Value x) { return x * saturate(x + 3, 0, 6) * (1.0 / 6); }))
      .in_place()
      .keeps_dtype_and_shape();
  table.define("hardshrink", unary(Floats, hardshrink));
  table.define("softshrink", unary(Floats, softshrink));
}

void define_smooth(Table& table) {
  table.define("gelu", unary(Floats, gelu_of_kind)).in_place().keeps_dtype_and_shape();
  table.define("silu", unary(Floats, [](Value x) { return x * sigmoid(x); }))
      .in_place()
      .keeps_dtype_and_shape();
  table.define("mish", unary(Floats, mish)).in_place();
  table.define("softplus", unary(Floats, scaled_softplus));
  table
      .define("elu", unary(Floats,
                           [](Value x, const Call& call) {
                             return elu(x, call["alpha"].like(x), call["scale"].like(x),
                                        call["input_scale"].like(x));
                           }))
      .in_place()
      .keeps_dtype_and_shape();
  table.define("selu", unary(Floats, selu)).in_place();
  table.define("celu", unary(Floats, celu)).in_place();
  table.define("log_sigmoid", log_sigmoid);
  table.define("glu", glu);
}

}  // namespace

void define_activations(Table& table) {
  table.begin_heading("Activations");
  define_piecewise_linear(table);
  define_smooth(table);
  table.define("dropout feature_dropout alpha_dropout feature_alpha_dropout", inactive_dropout)
      .aliasing(Aliasing::Undeclared)
      .in_place()
      .only_if(is_false("train"))
      .effect(Effect::Random, /*unless=*/is_false("train"));
}

}  // namespace braid::ops
