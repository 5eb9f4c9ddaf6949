#include "fuser/precision/calibration.h"

#include <cmath>

#include <ATen/ATen.h>

namespace braid::fuser {
namespace {

// A channel that the examples hardly moved may be larger in other inputs. So all but the loudest
// share one factor. With a factor each, MobileNetV2's error on other photographs is 38%, not 9%.
constexpr double kOrdinaryChannels = 0.9;
constexpr double kLeastFactor = 1.0 / 8;
// The rounding error that an input may have, over the size of its typical channel.
constexpr double kMostNoise = 0.04;

}  // namespace

InputScales scales_for(const at::Tensor& record) {
  const at::Tensor peaks = at::maximum(-record[0], record[1]);
  // The square root shares each channel's size evenly between the input and the weights.
  const at::Tensor factors = (peaks.maximum(peaks.quantile(kOrdinaryChannels)) / peaks.max())
                                 .sqrt()
                                 .clamp_min(kLeastFactor);
  const double low = (record[0] / factors).min().item<double>();
  const double scale = ((record[1] / factors).max().item<double>() - low) / UINT8_MAX;
  return {factors, record[3] / factors, scale, std::lround(-low / scale)};
}

bool is_fine_enough(const InputScales& scales, const at::Tensor& record) {
  const double noise = scales.scale * scales.factors.square().mean().sqrt().item<double>();
  return noise / std::sqrt(12) <= kMostNoise * record[2].median().sqrt().item<double>();
}

}  // namespace braid::fuser
