#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include "engine/harness.h"
#include "support/counters.h"

namespace braid::testing {
namespace {

using ir::Op;
using ir::Shape;
using ir::Size;
using ir::Value;
using ::testing::HasSubstr;

Value softmax(Value x) {
  const ir::Axes last{x->rank() - 1};
  const Value weights = ir::softmax_exp(x - ir::reduce(Op::Max, x, last));
  return weights * (1 / ir::reduce(Op::Add, weights, last));
}

TEST(MatMul, SizesAroundEveryBlockBoundary) {
  for (const int64_t m : {1, 2, 5, 7, 50, 203}) {
    for (const auto& [k, n] :
         {std::pair(1, 33), {19, 1}, {70, 16}, {300, 97}, {40, 211}, {1100, 24}}) {
      SCOPED_TRACE(fmt::format("{}x{}x{}", m, k, n));
      Harness h;
      const Value a = h.input({m, k});
      h.graph().add_output(ir::matmul(a, h.weight({k, n})) + h.weight({n}));
      h.graph().add_output(ir::maximum(ir::matmul(a, h.input({k, n})), 0));
      h.graph().add_output(
          ir::transpose(ir::matmul(a, ir::transpose(h.input({n, k}), 0, 1)), 0, 1));
      EXPECT_TRUE(h.matches_reference());
    }
  }
}

TEST(MatMul, HalfPrecisionOperands) {
  for (const ir::DType half : {ir::DType::BFloat16, ir::DType::Float16}) {
    for (const auto& [m, k] : {std::pair(1, 70), {2, 7}, {9, 130}, {50, 602}}) {
      Harness h;
      const Value a = ir::cast(ir::cast(h.input({m, k}), half), ir::DType::Float32);
      h.graph().add_output(ir::maximum(ir::matmul(a, ir::cast(h.weight({k, 320}), half)), 0));
      h.graph().add_output(ir::matmul(a, ir::transpose(ir::cast(h.input({21, k}), half), 0, 1)));
      EXPECT_TRUE(h.matches_reference()) << m << "x" << k;
    }
  }
}

TEST(MatMul, SiblingsWithAndWithoutABias) {
  Harness h;
  const Value x = h.input({9, 20});
  const Value q = ir::matmul(x, h.weight({20, 12})) + h.weight({12});
  const Value k = ir::matmul(x, h.weight({20, 12}));
  h.graph().add_output(q * k);
  EXPECT_TRUE(h.matches_reference());
}

TEST(Attention, NeverHoldsAllScores) {
  for (const auto& [queries, keys] : {std::pair(1, 37), {13, 13}, {700, 700}}) {
    Harness h;
    const Value scores =
        ir::matmul(h.input({2, queries, 16}), ir::transpose(h.input({2, keys, 16}), 1, 2));
    const Value mixed = ir::matmul(softmax(scores * 0.1 + h.input({keys})), h.input({2, keys, 24}));
    h.graph().add_output(ir::transpose(mixed, 0, 1));
    EXPECT_TRUE(h.matches_reference(2, 1e-5));
    EXPECT_EQ(h.executable().kernels().back().name, "attention");
    EXPECT_LT(h.workspace_bytes(), 2 * 700 * 700 * 4 / 3);
  }
}

TEST(Attention, SkipsWhatACausalMaskHides) {
  for (const auto& [queries, keys] : {std::pair(9, 9), {130, 130}, {70, 300}, {300, 70}}) {
    Harness h;
    const Shape shape{2, 3, queries, keys};
    const Value scores = ir::matmul(h.input({2, 3, queries, 8}), h.input({2, 1, 8, keys})) * 0.1;
    const Value visible =
        ir::coordinate(h.graph(), shape, 3) <= ir::coordinate(h.graph(), shape, 2);
    h.graph().add_output(
        ir::matmul(softmax(where(visible, scores, -INFINITY)), h.input({2, 1, keys, 16})));
    EXPECT_TRUE(h.matches_reference(2, 1e-5));
    EXPECT_THAT(h.printed_schedule(), HasSubstr(fmt::format("causal_period={}", queries)));
  }
}

TEST(Attention, AlsoReturnsItsProbabilities) {
  Harness h;
  const Value p = softmax(ir::matmul(h.input({3, 20, 8}), h.input({3, 8, 21})) * 0.1);
  h.graph().add_output(ir::matmul(p, h.input({3, 21, 5})));
  h.graph().add_output(p);
  EXPECT_TRUE(h.matches_reference(2, 1e-5));
}

TEST(Convolution, RandomWindows) {
  for (uint32_t seed = 0; seed < 80; ++seed) {
    SCOPED_TRACE(seed);
    Harness h(seed);
    ir::Window window{.groups = std::array{1, 1, 2, 3, 19}[h.draw(0, 4)],
                      .transposed = h.draw(0, 2) == 0};
    const bool is_small_group = seed % 5 == 0;
    const int64_t channels = is_small_group      ? 2 << h.draw(0, 2)
                             : window.groups > 2 ? 1
                                                 : h.draw(1, 5);
    Shape x{h.draw(1, 2), window.groups * channels};
    Shape w{window.groups * h.draw(1, window.groups > 2 || seed % 4 == 0 ? 2 : 20), channels};
    if (is_small_group) w[0] = x[1];
    Shape out;
    for (int64_t d = h.draw(1, 3); d > 0; --d) {
      window.stride.push_back(h.draw(1, 3));
      window.padding.push_back(h.draw(0, 2));
      window.dilation.push_back(h.draw(1, 2));
      x.push_back(h.draw(1, 9));
      w.push_back(h.draw(1, 3));
      out.push_back(h.draw(1, 6));
    }
    Shape per_channel(x.size() - 1, 1);
    per_channel[0] = w[0];
    const Value y =
        ir::convolution(h.input(x), h.draw(0, 2) == 0 ? h.input(w) : h.weight(w), window, out);
    h.graph().add_output(
        h.draw(0, 1) == 0 ? y : ir::maximum(y * h.weight(per_channel) + h.weight(per_channel), 0));
    ASSERT_TRUE(h.matches_reference());
  }
}

TEST(Convolution, WinogradWithBothTiles) {
  for (const bool averaged : {false, true}) {
    Harness h;
    const ir::Window window{{1, 1}, {1, 1}, {1, 1}};
    const Value y = ir::maximum(
        ir::convolution(h.input({2, 32, 13, 18}), h.weight({40, 32, 3, 3}), window, {13, 18}), 0);
    h.graph().add_output(averaged ? ir::reduce(Op::Add, y, {2, 3}) : y);
    EXPECT_TRUE(h.matches_reference(2, averaged ? 2e-2 : 0));
    EXPECT_THAT(h.printed_schedule(), HasSubstr(averaged ? "winograd=4" : "winograd=2"));
  }
}

TEST(MatMul, OnePlanServesAClassOfSizes) {
  Harness h;
  const Size m = h.symbol(40);
  const Size k = h.symbol(50);
  const Size n = h.symbol(60);
  const Value a = h.input({m, k});
  h.graph().add_output(ir::maximum(ir::matmul(a, h.input({k, n})), 0));
  h.graph().add_output(ir::matmul(a, ir::transpose(h.input({n, k}), 0, 1)));
  h.graph().add_output(ir::matmul(h.input({m, 300}), h.weight({300, 97})) + h.weight({97}));
  ASSERT_TRUE(h.matches_reference());
  // An argument whose columns fill whole panels has a plan of its own.
  for (int trial = 0; trial < 24; ++trial)
    ASSERT_TRUE(h.matches_at({h.draw(32, 127), h.draw(32, 127), 33 + 4 * trial}));
}

TEST(Attention, OnePlanServesAClassOfLengths) {
  Harness h;
  const Size queries = h.symbol(9);
  const Size keys = h.symbol(70);
  const Value scores =
      ir::matmul(h.input({2, queries, 16}), ir::transpose(h.input({2, keys, 16}), 1, 2));
  h.graph().add_output(ir::matmul(softmax(scores * 0.1), h.input({2, keys, 24})));
  ASSERT_TRUE(h.matches_reference(2, 1e-5));
  EXPECT_EQ(h.executable().kernels().back().name, "attention");
  for (int64_t length = 8; length < 32; ++length)
    ASSERT_TRUE(h.matches_at({length, 4 * length}, 1e-5));
}

TEST(Convolution, OnePlanServesAClassOfImages) {
  Harness h;
  const Size height = h.symbol(13);
  const Size width = h.symbol(18);
  const Value x = h.input({1, 32, height, width});
  const Shape halved{(height + 1) / 2, (width + 1) / 2};
  h.graph().add_output(
      ir::convolution(x, h.weight({40, 32, 3, 3}), {{1, 1}, {1, 1}, {1, 1}}, {height, width}));
  h.graph().add_output(
      ir::convolution(x, h.weight({32, 1, 5, 5}), {{2, 2}, {2, 2}, {1, 1}, 32}, halved));
  h.graph().add_output(ir::convolution(x, h.weight({8, 32, 4, 4}),
                                       {{2, 2}, {1, 1}, {1, 1}, 1, true}, {2 * height, 2 * width}));
  ASSERT_TRUE(h.matches_reference());
  for (int trial = 0; trial < 6; ++trial) ASSERT_TRUE(h.matches_at({8 + trial, h.draw(8, 31)}));
}

TEST(Kernels, ServeManyLengths) {
  const auto compiled = [](int64_t length) {
    Harness h;
    h.graph().add_output(softmax(ir::matmul(h.input({length, 32}), h.weight({32, 48})) * 0.01));
    EXPECT_TRUE(h.matches_reference(1, 1e-6));
    return read_counters().at("kernels_compiled");
  };
  const int64_t after_first = compiled(10);
  for (int64_t length = 11; length < 40; ++length) EXPECT_EQ(compiled(length), after_first);
}

}  // namespace
}  // namespace braid::testing
