#include "fuser/precision/weight_formats.h"

#include <limits>

#include <ATen/ATen.h>

#include "fuser/precision/quantization_ops.h"
#include "ir/quantization.h"
#include "support/arithmetic.h"

namespace braid::fuser {
namespace {

using at::Tensor;

// With a bfloat16 scale and zero point, a group of 64 takes 4.5 bits for each weight.
constexpr int64_t kGroup = 64;
// A smaller matrix saves little, and each of its weights counts for more.
constexpr int64_t kFewestNibbles = 1 << 17;
// On SmolLM2-135M, three fits bring the rise in perplexity from 31% down to 21%.
constexpr int kFits = 3;
// So many floats and their temporaries stay in cache.
constexpr int64_t kElementsAtOnce = 1 << 18;
// AVX2 multiplies bytes half again as fast if no pair of weights passes 128, and rounding moves
// each by up to 1. Few pairs are larger than their row's largest weight, so the steps grow little.
constexpr double kLargestPair = 126;
constexpr double kTiny = std::numeric_limits<float>::min();

/// Applies `round` to a few rows at a time, in float32, and joins the results.
StoredWeight by_rows(const Tensor& weight,
                     const std::function<StoredWeight(const Tensor& rows, int64_t first)>& round) {
  std::vector<Tensor> values, scales, zero_points;
  const int64_t count = ceil_div(kElementsAtOnce, weight[0].numel());
  for (int64_t first = 0; first < weight.size(0); first += count) {
    const StoredWeight part =
        round(weight.slice(0, first, first + count).to(at::kFloat).contiguous(), first);
    values.push_back(part.values);
    scales.push_back(part.scales);
    if (part.zero_points.defined()) zero_points.push_back(part.zero_points);
  }
  return {at::cat(values), at::cat(scales), zero_points.empty() ? Tensor() : at::cat(zero_points)};
}

/// Inputs that are mostly positive add up the errors of a row into a bias. Moving the row's point
/// of rounding by a fraction of a step turns a few close calls the other way, and cancels that.
Tensor round_without_bias(const Tensor& steps, const Tensor& means) {
  const Tensor directions = means.sign();
  const Tensor reach = means.abs().sum(1, true).clamp_min_(kTiny);
  const auto bias_of = [&](const Tensor& rounded) {
    return (rounded - steps).mul_(means).sum(1, true);
  };
  Tensor best = steps.round();
  Tensor bias = bias_of(best);
  Tensor least = bias.abs();
  Tensor shift = at::zeros_like(bias);
  for (int fit = 0; fit < kFits; ++fit) {
    shift = (shift - bias / reach).clamp_(-0.5, 0.5);
    const Tensor rounded = at::addcmul(steps, shift, directions).round_().clamp_(-127, 127);
    bias = bias_of(rounded);
    best = at::where(bias.abs() < least, rounded, best);
    least = least.minimum(bias.abs());
  }
  return best;
}

StoredWeight round_to_bytes(const Tensor& rows, const Tensor& means) {
  std::vector<int64_t> each_row(rows.dim(), 1);
  each_row[0] = rows.size(0);
  const auto peaks = [](const Tensor& x) { return x.flatten(1).abs().amax(1); };
  Tensor scales = peaks(rows) / 127;
  if (const int64_t paired = rows.size(1) / 2 * 2; paired > 0)
    scales = scales.maximum(peaks(rows.slice(1, 0, paired, 2) + rows.slice(1, 1, paired, 2)) /
                            kLargestPair);
  scales = scales.clamp_min_(kTiny).view(each_row);
  const Tensor steps = (rows / scales).flatten(1);
  const Tensor rounded =
      means.defined() ? round_without_bias(steps, means.flatten(1)) : steps.round_();
  return {rounded.to(at::kChar).view(rows.sizes()), scales};
}

/// Starts from each group's range. Then it takes turns at rounding, and at fitting the line from
/// the nibbles to the weights by least squares.
StoredWeight round_to_nibbles(const Tensor& rows, int64_t /*first*/) {
  const Tensor groups = rows.view({rows.size(0), -1, kGroup});
  const Tensor mean = groups.mean(2, true);
  // The range includes 0, which bounds the zero point, and so the error of rounding it.
  const Tensor low = groups.amin(2, true).clamp_max_(0);
  Tensor scales = (groups.amax(2, true).clamp_min_(0) / 15 - low / 15).clamp_min_(kTiny);
  Tensor zero_points = -low / scales;
  const auto nibbles = [&] {
    return at::addcdiv(zero_points, groups, scales).round_().clamp_(0, 15);
  };
  for (int fit = 0; fit < kFits; ++fit) {
    Tensor spread = nibbles();
    const Tensor middle = spread.mean(2, true);
    spread.sub_(middle);
    const Tensor slope = (spread * groups).sum(2, true) / spread.square().sum(2, true);
    scales = at::where(slope > kTiny, slope, scales);
    zero_points = middle - mean / scales;
  }
  scales = scales.to(at::kBFloat16).to(at::kFloat);
  zero_points = zero_points.to(at::kBFloat16).to(at::kFloat);
  return {nibbles().to(at::kByte).flatten(1), scales.squeeze(2).to(at::kBFloat16),
          zero_points.squeeze(2).to(at::kBFloat16)};
}

/// The four bytes of a lane move as one integer.
Tensor in_slivers(const Tensor& bytes) {
  const int64_t padding = round_up(bytes.size(0), ir::kPackedRows) - bytes.size(0);
  const Tensor lanes = at::constant_pad_nd(bytes, {0, 0, 0, padding}).contiguous().view(at::kInt);
  const Tensor slivers = lanes.view({-1, ir::kSliver, lanes.size(1)}).transpose(1, 2);
  Tensor result = at::empty({slivers.size(0), slivers.size(1), ir::kSliver, ir::kBytesInALane},
                            bytes.options());
  result.view(at::kInt).squeeze(3).copy_(slivers);
  return result;
}

}  // namespace

Value* StoredWeight::insert(Graph& graph, bool lowers_products) const {
  const IValue offsets = zero_points.defined() ? IValue(zero_points) : IValue();
  return graph.insert(braid_op(is_packed ? "dequantize_packed" : "dequantize"),
                      {values, scales, offsets, lowers_products, has_small_pairs});
}

StoredWeight as_bfloat16(const Tensor& weight) {
  return {weight.to(at::kBFloat16), at::ones({}, at::kFloat)};
}

StoredWeight as_bytes(const Tensor& weight, int64_t axis, const Tensor& means) {
  const StoredWeight rows =
      by_rows(weight.transpose(0, axis), [&](const Tensor& part, int64_t first) {
        return round_to_bytes(
            part, means.defined()
                      ? means.expand_as(weight).transpose(0, axis).narrow(0, first, part.size(0))
                      : means);
      });
  // The result keeps the weight's strides, which decide those of a convolution's result.
  const Tensor values = at::empty_like(weight, at::kChar).copy_(rows.values.transpose(0, axis));
  return {.values = values,
          .scales = rows.scales.transpose(0, axis).contiguous(),
          .has_small_pairs = axis == 0};
}

bool suits_nibbles(const Tensor& matrix) {
  return matrix.size(1) % kGroup == 0 && matrix.numel() >= kFewestNibbles &&
         matrix.size(0) >= ir::kPackedRows;
}

StoredWeight as_nibbles(const Tensor& matrix) {
  StoredWeight stored = by_rows(matrix, round_to_nibbles);
  const Tensor steps = stored.values.view({matrix.size(0), -1, 2, ir::kBytesInALane});
  stored.values = in_slivers(at::add(steps.select(2, 0), steps.select(2, 1), 16).flatten(1));
  stored.is_packed = true;
  return stored;
}

StoredWeight packed(StoredWeight matrix) {
  const int64_t rows = matrix.values.size(0);
  const bool fits = matrix.values.scalar_type() == at::kChar && matrix.values.numel() > 0 &&
                    matrix.values.size(1) % ir::kBytesInALane == 0 &&
                    round_up(rows, ir::kPackedRows) <= rows + rows / 8;
  if (!fits) return matrix;
  const int64_t groups = matrix.scales.dim() == 2 ? matrix.scales.size(1) : 1;
  return {in_slivers(matrix.values), matrix.scales.expand({rows, groups}).contiguous(),
          matrix.zero_points, true, matrix.has_small_pairs};
}

Tensor unpacked(const Tensor& packed, int64_t rows) {
  TORCH_CHECK(packed.dim() == 4 && packed.size(0) * packed.size(2) >= rows, "a tensor of shape ",
              packed.sizes(), " is not a packed matrix of ", rows, " rows");
  Tensor steps = packed.transpose(1, 2);
  if (packed.scalar_type() == at::kByte)
    steps = at::cat({steps.bitwise_and(15), steps.bitwise_right_shift(4)}, 3);
  return steps.flatten(2).flatten(0, 1).narrow(0, 0, rows);
}

}  // namespace braid::fuser
