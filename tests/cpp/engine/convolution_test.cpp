#include <gmock/gmock.h>

#include "engine/harness.h"

// The algorithms for convolutions that a product over channels-last patches would serve badly.

namespace braid::testing {
namespace {

using ir::Shape;
using ir::Size;
using ir::Value;
using ::testing::HasSubstr;
using ::testing::Not;

Value channels_last_input(Harness& h, Shape shape) {
  std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  ir::Axes order = ir::all_axes(std::ssize(shape));
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return ir::permute(h.input(shape), order);
}

/// With a bias, and with as many outputs as the padding allows.
Value layer(Harness& h, Value x, const Shape& filters, const ir::Window& window) {
  Shape out;
  for (size_t d = 0; d < window.stride.size(); ++d) {
    const Size reach = (filters[2 + d] - 1) * window.dilation[d] - 2 * window.padding[d];
    out.push_back(window.transposed ? (x->shape[2 + d] - 1) * window.stride[d] + reach + 1
                                    : (x->shape[2 + d] - 1 - reach) / window.stride[d] + 1);
  }
  Shape per_channel(filters.size() - 1, 1);
  per_channel[0] = filters[0];
  return ir::convolution(x, h.weight(filters), window, out) + h.weight(per_channel);
}

TEST(Depthwise, LargeWindowsOnImagesOfChangingSize) {
  for (const int64_t channels : {5, 32, 70}) {
    Harness h;
    const Value x = channels_last_input(h, {h.symbol(2), channels, h.symbol(12), h.symbol(9)});
    for (const ir::Window& window : {ir::Window{{1, 1}, {3, 3}, {1, 1}, channels},
                                     ir::Window{{2, 1}, {6, 2}, {2, 1}, channels}}) {
      h.graph().add_output(layer(h, x, {channels, 1, 7, 7}, window));
      h.graph().add_output(ir::maximum(layer(h, x, {2 * channels, 1, 5, 6}, window), 0));
    }
    ASSERT_TRUE(h.matches_reference()) << channels;
    ASSERT_TRUE(h.matches_at({3, 10, 11})) << channels;
  }
}

TEST(Depthwise, AWindowThatHoldsTheImageSkipsItsPadding) {
  for (const auto& [channels, stride] : {std::pair(32, 1), {21, 2}}) {
    Harness h;
    const Value x = h.input({2, channels, h.symbol(7), 5});
    h.graph().add_output(
        layer(h, x, {channels, 1, 13, 13}, {{stride, stride}, {6, 6}, {1, 1}, channels}));
    ASSERT_TRUE(h.matches_reference());
    EXPECT_THAT(h.printed_schedule(), Not(HasSubstr("k=169")));
    ASSERT_TRUE(h.matches_at({6}));
  }
}

TEST(FewOutputs, TapsBecomeColumns) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SCOPED_TRACE(seed);
    Harness h(seed);
    ir::Window window{.transposed = seed % 4 == 0};
    Shape x{h.draw(1, 2), h.draw(16, 40)};
    Shape w{h.draw(1, 2), x[1]};
    for (int64_t d = h.draw(1, 3); d > 0; --d) {
      window.stride.push_back(h.draw(0, 3) == 0 ? 2 : 1);
      window.padding.push_back(h.draw(0, 2));
      window.dilation.push_back(h.draw(1, 2));
      x.push_back(h.symbol(h.draw(7, 10)));
      w.push_back(h.draw(1, 4));
    }
    const Value image = seed % 2 == 0 ? h.input(x) : channels_last_input(h, x);
    h.graph().add_output(layer(h, image, w, window));
    ASSERT_TRUE(h.matches_reference());
  }
  Harness h;
  const Value x = channels_last_input(h, {1, 32, 9, 9});
  h.graph().add_output(layer(h, x, {2, 32, 3, 3}, {{1, 1}, {1, 1}, {1, 1}}));
  h.graph().add_output(layer(h, x, {2, 32, 1, 1}, {{1, 1}, {0, 0}, {1, 1}}));
  ASSERT_TRUE(h.matches_reference());
  EXPECT_THAT(h.printed_schedule(), HasSubstr("m=81 n=18 k=32"));
  EXPECT_THAT(h.printed_schedule(), HasSubstr("dot("));
}

TEST(Pointwise, StridesAndPaddingKeepTheChannelsFirst) {
  Harness h;
  const Value x = h.input({2, 3, h.symbol(33), h.symbol(40)});
  h.graph().add_output(layer(h, x, {30, 3, 1, 1}, {{1, 1}, {1, 2}, {1, 1}}));
  h.graph().add_output(layer(h, x, {20, 3, 1, 1}, {{2, 2}, {0, 0}, {1, 1}}));
  ASSERT_TRUE(h.matches_reference());
  EXPECT_THAT(h.printed_schedule(), HasSubstr("m=30"));
  EXPECT_THAT(h.printed_schedule(), HasSubstr("m=20"));
  ASSERT_TRUE(h.matches_at({35, 44}));
}

TEST(FewInputs, AnEpilogueTransposesBlocksInRegisters) {
  for (const int64_t outputs : {16, 40, 200}) {
    Harness h;
    const Value x = h.input({2, 3, h.symbol(33), h.symbol(35)});
    h.graph().add_output(ir::maximum(layer(h, x, {outputs, 3, 2, 2}, {{1, 1}, {1, 1}, {1, 1}}), 0));
    ASSERT_TRUE(h.matches_reference());
    if (outputs == 16) EXPECT_THAT(h.printed_schedule(), HasSubstr("+ 4].3"));
    ASSERT_TRUE(h.matches_at({32, 41}));
  }
}

TEST(Transposed, PhasesAndTheirBiasGoStraightToTheirPixels) {
  Harness h;
  const Value x = channels_last_input(h, {2, 9, h.symbol(9), h.symbol(10)});
  const Value y = layer(h, x, {16, 9, 2, 2}, {{2, 2}, {0, 0}, {1, 1}, 1, true});
  h.graph().add_output(ir::permute(y, {0, 2, 3, 1}));
  ASSERT_TRUE(h.matches_reference());
  EXPECT_THAT(h.printed_schedule(), Not(HasSubstr("launch 1")));
  ASSERT_TRUE(h.matches_at({12, 11}));
}

TEST(Transposed, LongStridesForReadersOfEitherLayout) {
  for (const int64_t groups : {1, 3}) {
    Harness h;
    const Value x = h.input({2, 6, 5, h.symbol(9)});
    const ir::Window window{{3, 8}, {1, 2}, {1, 1}, groups, true};
    h.graph().add_output(layer(h, x, {9, 6 / groups, 4, 16}, window));
    h.graph().add_output(ir::permute(layer(h, x, {9, 6 / groups, 4, 16}, window), {0, 2, 3, 1}));
    ASSERT_TRUE(h.matches_reference());
    ASSERT_TRUE(h.matches_at({14}));
  }
}

}  // namespace
}  // namespace braid::testing
