#include "schedule/products/winograd.h"

#include <array>

#include "ir/build.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

constexpr int64_t kMinChannels = 16;
constexpr int64_t kTransformCost = 14;  // of one element of a tile, in multiply-adds

/// G (x) G, the matrix that takes the nine taps to the (m + 2)^2 points.
std::vector<float> filter_transform(int64_t tile) {
  std::vector<double> points{0};
  for (const double p : winograd_points(tile)) points.insert(points.end(), {p, -p});
  std::vector<std::array<double, 3>> rows;
  for (const double p : points) {
    double scale = 1;
    for (const double q : points) scale /= q == p ? 1 : p - q;
    rows.push_back({scale, scale * p, scale * p * p});
  }
  rows.push_back({0, 0, 1});

  std::vector<float> matrix;
  for (const auto& down : rows) {
    for (const auto& across : rows) {
      for (int tap = 0; tap < 9; ++tap)
        matrix.push_back(static_cast<float>(down[tap / 3] * across[tap % 3]));
    }
  }
  return matrix;
}

}  // namespace

std::span<const double> winograd_points(int64_t tile) {
  static constexpr std::array kSmall = {1.0};
  static constexpr std::array kLarge = {0.625, 1.5};
  return tile == 2 ? std::span<const double>(kSmall) : kLarge;
}

int64_t choose_winograd_tile(const ir::Shape& result, int64_t in_channels, int64_t largest,
                             int64_t lanes) {
  const int64_t out_channels = result[1];
  if (std::min(in_channels, out_channels) < kMinChannels) return 0;
  const int64_t pairs = in_channels * out_channels;
  // Fetching one weight from memory takes about as long as a vector of multiply-adds.
  const int64_t weight_cost = lanes;

  int64_t best = 0;
  int64_t least = 9 * pairs * (result[0] * result[2] * result[3] + weight_cost);
  for (int64_t tile = 2; tile <= largest; tile += 2) {
    const int64_t tiles = result[0] * ceil_div(result[2], tile) * ceil_div(result[3], tile);
    const int64_t cost =
        (tile + 2) * (tile + 2) *
        (pairs * (tiles + weight_cost) + kTransformCost * tiles * (in_channels + out_channels));
    if (cost < least) std::tie(best, least) = std::pair(tile, cost);
  }
  return best;
}

ir::Value winograd_filter_transform(ir::Graph& graph, int64_t tile) {
  static const std::vector<float> kSmall = filter_transform(2);
  static const std::vector<float> kLarge = filter_transform(4);
  const std::vector<float>& numbers = tile == 2 ? kSmall : kLarge;
  const ir::Value matrix =
      ir::weight(graph, numbers.data(), ir::DType::Float32, std::ssize(numbers));
  return ir::reshape(matrix, {matrix->numel() / 9, 9});
}

}  // namespace braid::schedule
