#include "schedule/products/winograd.h"

#include <array>

#include "ir/build.h"

namespace braid::schedule {
namespace {

// With fewer channels, the transforms of a tile cost more than its products save.
constexpr int64_t kMinChannels = 16;
// Transforming one element of a tile takes a load, a store and about five additions. Those are
// seven cycles, in which two multiply-adds each could have run.
constexpr int64_t kTransformCost = 14;
// Filters that change with each call are transformed by each. One point of one takes nine
// multiply-adds, and a trip to memory and back.
constexpr double kFilterTransformCost = 40;
// The transformed filters are a further copy, so the larger they are, the more pixels they must
// serve. A classifier's last layers hold most of its filters and have the fewest pixels.
constexpr double kChannelPairsPerPixel = 400;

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

/// The quotient of sizes would not do: a guard may have replaced it by the size of a later layer,
/// which is typical of its own class.
double mean_tiles(const ir::Size& extent, int64_t side) {
  if (extent.is_constant()) return ceil_div(extent, side).mean();
  return (extent.mean() + static_cast<double>(side - 1) / 2) / static_cast<double>(side);
}

}  // namespace

std::span<const double> winograd_points(int64_t tile) {
  static constexpr std::array kSmall = {1.0};
  static constexpr std::array kLarge = {0.625, 1.5};
  return tile == kSmallWinogradTile ? std::span<const double>(kSmall) : kLarge;
}

int64_t choose_winograd_tile(const ir::Shape& result, ir::Value filters, int64_t largest,
                             int64_t lanes) {
  const int64_t in_channels = filters->shape[1].fixed();
  const int64_t out_channels = result[1].fixed();
  if (std::min(in_channels, out_channels) < kMinChannels) return 0;
  const auto pairs = static_cast<double>(in_channels * out_channels);
  const auto transforms = static_cast<double>(kTransformCost * (in_channels + out_channels));
  // Fetching one weight from memory takes about as long as a vector of multiply-adds.
  const auto fetch = static_cast<double>(lanes);
  const double preparation = filters->is_constant ? 0 : kFilterTransformCost;
  const auto tiles_of = [&](int64_t side) {
    return result[0].mean() * mean_tiles(result[2], side) * mean_tiles(result[3], side);
  };

  if (tiles_of(1) * kChannelPairsPerPixel < pairs) return 0;

  int64_t best = 0;
  double least = 9 * pairs * (tiles_of(1) + fetch);
  for (const int64_t tile : {kSmallWinogradTile, kLargeWinogradTile}) {
    const double tiles = tiles_of(tile);
    const auto points = static_cast<double>((tile + 2) * (tile + 2));
    const double cost = points * (pairs * (tiles + fetch + preparation) + transforms * tiles);
    if (tile <= largest && cost < least) std::tie(best, least) = std::pair(tile, cost);
  }
  return best;
}

ir::Value winograd_filter_transform(ir::Graph& graph, int64_t tile) {
  static const std::vector<float> kSmall = filter_transform(kSmallWinogradTile);
  static const std::vector<float> kLarge = filter_transform(kLargeWinogradTile);
  const std::vector<float>& numbers = tile == kSmallWinogradTile ? kSmall : kLarge;
  const ir::Value matrix =
      ir::weight(graph, numbers.data(), ir::DType::Float32, std::ssize(numbers));
  return ir::reshape(matrix, {matrix->numel() / 9, 9});
}

}  // namespace braid::schedule
