#include "fuser/precision/quantization_ops.h"

#include <ATen/ATen.h>

#include "fuser/precision/weight_formats.h"

namespace braid::fuser {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

/// In float32, and ready to broadcast: each element is repeated over its block of `x`.
Tensor spread(const Tensor& blocks, const Tensor& x) {
  TORCH_CHECK(blocks.dim() <= x.dim(), "blocks of ", blocks.sizes(), " do not fill ", x.sizes());
  Tensor result = blocks.to(at::kFloat);
  for (int64_t axis = -blocks.dim(); axis < 0; ++axis) {
    const int64_t count = blocks.size(axis);
    if (count == 1 || count == x.size(axis)) continue;
    TORCH_CHECK(count > 0 && x.size(axis) % count == 0, "blocks of ", blocks.sizes(),
                " do not fill ", x.sizes());
    result = result.repeat_interleave(x.size(axis) / count, axis);
  }
  return result;
}

Tensor float_copy(const Tensor& x) { return x.to(at::kFloat, false, /*copy=*/true); }

Tensor quantize(const Tensor& x, const Tensor& scales, const OptionalTensor& zero_points,
                at::ScalarType dtype, int64_t least, int64_t greatest) {
  Tensor steps = float_copy(x).mul_(spread(scales, x).reciprocal()).round_();
  if (zero_points) steps.add_(spread(*zero_points, x));
  return steps.clamp_(least, greatest).to(dtype);
}

Tensor dequantize(const Tensor& values, const Tensor& scales, const OptionalTensor& zero_points,
                  bool /*lowers_products*/ = false, bool /*has_small_pairs*/ = false) {
  Tensor result = float_copy(values);
  if (zero_points) result.sub_(spread(*zero_points, values));
  return result.mul_(spread(scales, values));
}

Tensor dequantize_packed(const Tensor& packed, const Tensor& scales,
                         const OptionalTensor& zero_points, bool /*lowers_products*/,
                         bool /*has_small_pairs*/) {
  return dequantize(unpacked(packed, scales.size(0)), scales, zero_points);
}

Tensor through_bytes(const Tensor& x, const Tensor& scales, const Tensor& result_scales,
                     const Tensor& zero_point, bool /*is_finite*/) {
  const Tensor bytes = quantize(x, scales, zero_point, at::kByte, 0, UINT8_MAX);
  const Tensor result = dequantize(bytes, result_scales, zero_point).to(x.scalar_type());
  return at::empty_like(x).copy_(at::where(x.isfinite(), result, x));
}

/// The record's rows are each channel's least value, its greatest, its greatest mean square, and
/// the sum of its means.
void observe_range(const Tensor& x, const Tensor& record, int64_t axis) {
  if (x.numel() == 0) return;
  const Tensor channels = x.detach().to(at::kFloat).movedim(axis, 0).reshape({x.size(axis), -1});
  record.copy_(
      at::stack({record[0].minimum(channels.amin(1)), record[1].maximum(channels.amax(1)),
                 record[2].maximum(channels.square().mean(1)), record[3] + channels.mean(1)}));
}

/// The record holds the sums of squares of the difference and of what was expected.
void observe_error(const Tensor& x, const Tensor& expected, const Tensor& record) {
  const Tensor wanted = expected.detach().to(at::kDouble);
  record.add_(at::stack({(x.detach() - wanted).square().sum(), wanted.square().sum()}));
}

}  // namespace

void define_quantization_ops(torch::Library& library) {
  // One kernel serves every dispatch key but the tracer's, which so records the op itself.
  const auto define = [&](const char* text, auto* function) {
    const c10::FunctionSchema schema = torch::schema(text, c10::AliasAnalysisKind::FROM_SCHEMA);
    library.def(c10::FunctionSchema(schema));
    library.impl(schema.name().c_str(), c10::DispatchKey::CompositeExplicitAutograd, function);
  };
  define(
      "quantize(Tensor x, Tensor scales, Tensor? zero_points, ScalarType dtype, int least, "
      "int greatest) -> Tensor",
      &quantize);
  // The flags of these two are those of ir::Dequantize. They only allow faster kernels.
  define(
      "dequantize(Tensor values, Tensor scales, Tensor? zero_points, bool lowers_products=False, "
      "bool has_small_pairs=False) "
      "-> Tensor",
      &dequantize);
  define(
      "dequantize_packed(Tensor packed, Tensor scales, Tensor? zero_points, "
      "bool lowers_products=False, bool has_small_pairs=False) -> Tensor",
      &dequantize_packed);
  define(
      "through_bytes(Tensor x, Tensor scales, Tensor result_scales, Tensor zero_point, "
      "bool is_finite=False) -> Tensor",
      &through_bytes);
  // Conservative, or TorchScript would drop these, which return nothing.
  constexpr auto kHasEffects = c10::AliasAnalysisKind::CONSERVATIVE;
  library.def(torch::schema("observe_range(Tensor x, Tensor record, int axis) -> ()", kHasEffects),
              &observe_range);
  library.def(
      torch::schema("observe_error(Tensor x, Tensor expected, Tensor record) -> ()", kHasEffects),
      &observe_error);
}

}  // namespace braid::fuser
