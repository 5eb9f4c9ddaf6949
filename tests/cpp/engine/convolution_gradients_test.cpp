#include "ir/convolution_gradients.h"

#include <cmath>

#include "engine/harness.h"

namespace braid::testing {
namespace {

using ir::Shape;
using ir::Size;
using ir::Value;

Value inner_product(Value a, Value b) {
  return ir::reshape(ir::reduce(ir::Op::Add, a * b, ir::all_axes(a->rank())), {});
}

/// A convolution is linear in each operand, so <conv(x, w), g> = <x, dx> = <w, dw>. A gradient that
/// fails this becomes NaN, which matches nothing.
void add_gradients(Harness& h, Value x, Value w, const ir::Window& window, const Shape& out) {
  const Value y = ir::convolution(x, w, window, out);
  const Value gradient = h.input(y->shape);
  const Value dx = ir::convolution_input_gradient(x, w, window, gradient);
  const Value dw = ir::convolution_filter_gradient(x, w, window, gradient);
  ASSERT_TRUE(same(dx->shape, x->shape) && same(dw->shape, w->shape));
  const Value expected = inner_product(y, gradient);
  for (const auto& [operand, of_operand] : {std::pair(x, dx), {w, dw}}) {
    const Value error = inner_product(operand, of_operand) - expected;
    h.graph().add_output(where(error * error < 0.5, of_operand, NAN));
  }
}

TEST(ConvolutionGradients, RandomWindows) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Harness h(seed);
    ir::Window window{.groups = std::array{1, 1, 2, 19}[h.draw(0, 3)],
                      .transposed = h.draw(0, 2) == 0};
    const auto size = [&](int64_t most) {
      return seed % 2 == 0 ? h.symbol(h.draw(1, most)) : Size(h.draw(1, most));
    };
    const int64_t channels = window.groups > 2 ? 1 : h.draw(1, 5);
    Shape x{size(3), window.groups * channels};
    Shape w{window.groups * h.draw(1, window.groups > 2 ? 2 : 20), channels};
    Shape out;
    for (int64_t d = h.draw(1, 3); d > 0; --d) {
      window.stride.push_back(h.draw(1, 3));
      window.padding.push_back(h.draw(0, 2));
      window.dilation.push_back(h.draw(1, 2));
      x.push_back(size(9));
      w.push_back(h.draw(1, 3));
      out.push_back(size(6));
    }
    add_gradients(h, h.input(x), h.input(w), window, out);
    ASSERT_TRUE(h.matches_reference());
  }
}

TEST(ConvolutionGradients, OnePlanServesAClassOfBatchesAndImages) {
  for (const int64_t groups : {1, 3}) {
    Harness h;
    const Size batch = h.symbol(3);
    const Size height = h.symbol(13);
    const Size width = h.symbol(18);
    const Value x = h.input({batch, 3, height, width});
    const Value w = h.input({18, 3 / groups, 3, 3});
    add_gradients(h, x, w, {{1, 1}, {1, 1}, {1, 1}, groups}, {height, width});
    add_gradients(h, x, w, {{2, 2}, {1, 1}, {1, 1}, groups}, {(height + 1) / 2, (width + 1) / 2});
    ASSERT_TRUE(h.matches_reference());
    for (int trial = 0; trial < 6; ++trial)
      ASSERT_TRUE(h.matches_at({2 + trial, 8 + trial, h.draw(8, 31)}));
  }
}

}  // namespace
}  // namespace braid::testing
