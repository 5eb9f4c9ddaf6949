#include "schedule/products/transposed_convolution.h"

#include <numeric>

#include "ir/build.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::Value;

/// The spatial axes before `d` are ordinary already.
Value by_phases(Value x, Value w, const ir::Window& window, const ir::Shape& result, int64_t d,
                const Convolve& convolve) {
  if (d == std::ssize(window.stride)) return convolve(x, w, window, result);
  const int64_t axis = 2 + d;
  const int64_t stride = window.stride[d];
  const int64_t dilation = window.dilation[d];
  const int64_t tap_step = stride / std::gcd(stride, dilation);

  ir::Shape shape = result;
  shape[axis] = ceil_div(result[axis], stride);
  std::vector<Value> phases;
  for (int64_t phase = 0; phase < stride; ++phase) {
    // Output `phase + stride * j` meets tap t at input j + reach(t) / stride, where that is whole.
    const auto reach = [&](int64_t tap) { return phase + window.padding[d] - tap * dilation; };
    int64_t last = w->shape[axis] - 1;
    while (last >= 0 && reach(last) % stride != 0) --last;

    Value part = ir::full(*x->graph, 0.0, x->dtype, shape);
    if (last >= 0) {
      ir::Window ordinary = window;
      ordinary.stride[d] = 1;
      ordinary.padding[d] = -reach(last) / stride;
      ordinary.dilation[d] = tap_step * dilation / stride;
      const Value taps = ir::slice(w, axis, last, last / tap_step + 1, -tap_step);
      part = by_phases(x, taps, ordinary, shape, d + 1, convolve);
    }
    phases.push_back(ir::unsqueeze(part, axis + 1));
  }
  shape[axis] *= stride;
  return ir::slice(ir::reshape(ir::concat(phases, axis + 1), shape), axis, 0, result[axis]);
}

}  // namespace

Value convolve_transposed(Value x, Value w, const ir::Window& window, const ir::Shape& result,
                          const Convolve& convolve) {
  return by_phases(x, w, window, result, 0, convolve);
}

}  // namespace braid::schedule
