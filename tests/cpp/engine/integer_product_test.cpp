#include <algorithm>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "codegen/host.h"
#include "engine/harness.h"
#include "ir/quantization.h"
#include "schedule/print.h"
#include "schedule/products/multiply_adds.h"

namespace braid::testing {
namespace {

using ir::DType;
using ir::Value;
using ::testing::HasSubstr;

/// Matches a schedule that takes the host's fastest way among those whose names begin so.
auto takes_fastest(std::string_view family, std::string_view otherwise) {
  const schedule::Target& target = codegen::host_target();
  const ir::MultiplyAdd* best = nullptr;
  for (const ir::MultiplyAdd& way : schedule::multiply_adds()) {
    if (!way.name.starts_with(family) || !is_available(way, target)) continue;
    if (best == nullptr || way.time < best->time) best = &way;
  }
  return HasSubstr(fmt::format("by={}", best != nullptr ? best->name : otherwise));
}

/// The harness's numbers, which go from -3 to 3, spread from -128 to 127.
Value as_bytes(Value x) { return ir::cast(x * 42.5 - 0.5, DType::Int8); }

TEST(IntegerProduct, BytesAreExactAtTheirExtremes) {
  for (const auto& [m, k, n] : {std::tuple(1, 300, 70), {5, 4, 16}, {23, 131, 37}}) {
    SCOPED_TRACE(fmt::format("{}x{}x{}", m, k, n));
    Harness h;
    const Value sums = ir::matmul(as_bytes(h.input({m, k})), as_bytes(h.weight({k, n})));
    h.graph().add_output(ir::cast(sums, DType::Float32));
    EXPECT_TRUE(h.matches_reference());
    EXPECT_THAT(h.printed_schedule(), takes_fastest("bytes", "words"));
  }
}

/// A matrix of nibbles, as ir/quantization.h lays it out.
struct Nibbles {
  static constexpr int64_t kRows = ir::kPackedRows;
  static constexpr int64_t kDepth = 64;
  static constexpr int64_t kSteps = kDepth / (2 * ir::kBytesInALane);

  int at(int64_t row, int64_t k) const {
    const int64_t step = row / ir::kSliver * kSteps + k / (2 * ir::kBytesInALane);
    const int64_t lane = step * ir::kSliver + row % ir::kSliver;
    const int byte = bytes[lane * ir::kBytesInALane + k % ir::kBytesInALane];
    return k / ir::kBytesInALane % 2 == 0 ? byte % 16 : byte / 16;
  }

  Value as_weight(ir::Graph& graph) const {
    const Value packed =
        ir::reshape(ir::weight(graph, bytes.data(), DType::UInt8, std::ssize(bytes)),
                    {kRows / ir::kSliver, kSteps, ir::kSliver, ir::kBytesInALane});
    const Value ones = ir::full(graph, 1.0, DType::Float32, {kRows, 1});
    return ir::dequantize({.packing = ir::Packing::Nibbles, .lowers_products = true},
                          {kRows, kDepth}, packed, ones, {});
  }

  std::vector<uint8_t> bytes = std::vector<uint8_t>(kRows * kDepth / 2);
};

// The reference cannot dequantise, so this test does its own sums.
TEST(IntegerProduct, NibblesAreExact) {
  for (const int64_t rows : {1, 11}) {
    Harness h;
    Nibbles w;
    std::ranges::generate(w.bytes, [&] { return h.draw(0, 255); });
    std::vector<float> x(rows * Nibbles::kDepth);
    std::ranges::generate(x, [&] { return h.draw(-127, 127); });
    // With this in each row, its scale is 1 and nothing rounds.
    for (int64_t row = 0; row < rows; ++row) x[row * Nibbles::kDepth] = -127;

    h.graph().add_output(
        ir::matmul(h.input({rows, Nibbles::kDepth}), ir::transpose(w.as_weight(h.graph()), 0, 1)));
    engine::ConstantPool pool;
    const engine::Executable executable(h.graph(), {"op"}, {}, pool);
    EXPECT_THAT(print(executable.schedule(), 1), takes_fastest("nibbles", "nibbles"));
    std::vector<float> y(rows * Nibbles::kRows);
    const std::array<void*, 2> buffers{x.data(), y.data()};
    ASSERT_EQ(executable.bind({}).run(buffers.data(), 1), ir::Fault::None);

    for (int64_t i = 0; i < std::ssize(y); ++i) {
      float sum = 0;
      for (int64_t k = 0; k < Nibbles::kDepth; ++k) {
        sum += x[i / Nibbles::kRows * Nibbles::kDepth + k] *
               static_cast<float>(w.at(i % Nibbles::kRows, k));
      }
      ASSERT_EQ(y[i], sum) << "element " << i << " of " << rows << " rows";
    }
  }
}

}  // namespace
}  // namespace braid::testing
