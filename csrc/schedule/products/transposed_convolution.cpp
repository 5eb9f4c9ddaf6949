#include "schedule/products/transposed_convolution.h"

#include <algorithm>
#include <numeric>

#include "ir/build.h"
#include "ir/quantization.h"
#include "ir/sizes/polynomial.h"
#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

using ir::Value;

// The micro-kernel can store a lone phase straight into its place, which outweighs reading the
// inputs twice.
constexpr int64_t kLongestStrideKeptApart = 2;

/// Consecutive phases that read the same inputs, each through the taps just after the last one's.
struct Phases {
  int64_t count;
  int64_t taps;      ///< that each phase meets; may be 0
  int64_t last_tap;  ///< of the first phase
  int64_t padding;
};

int64_t tap_step(const ir::Window& window, int64_t d) {
  return window.stride[d] / std::gcd(window.stride[d], window.dilation[d]);
}

std::vector<Phases> phases_along(const ir::Window& window, int64_t d, int64_t taps) {
  const int64_t stride = window.stride[d];
  std::vector<Phases> each(stride, Phases{.count = 1});
  for (int64_t tap = 0; tap < taps; ++tap) {
    // Input i meets the tap at output `stride * i + shift`.
    const int64_t shift = tap * window.dilation[d] - window.padding[d];
    const int64_t padding = ir::floor_quotient(shift, stride);
    Phases& phase = each[shift - padding * stride];
    phase = {1, phase.taps + 1, tap, padding};
  }

  const auto continues = [&](const Phases& run, const Phases& next) {
    return run.taps == next.taps &&
           (run.taps == 0 || (stride > kLongestStrideKeptApart && run.padding == next.padding &&
                              run.last_tap + run.count == next.last_tap));
  };
  std::vector<Phases> runs;
  for (const Phases& phase : each) {
    if (!runs.empty() && continues(runs.back(), phase)) {
      ++runs.back().count;
    } else {
      runs.push_back(phase);
    }
  }
  return runs;
}

/// The phases' filters, with output channels [groups, phases, channels of a group].
Value filters_of(Value w, const ir::Window& window, int64_t d, const Phases& phases) {
  const int64_t axis = 2 + d;
  const ir::Geometry whole = ir::Geometry::contiguous(w->shape);
  ir::Geometry filters = whole.sliced(axis, phases.last_tap, phases.taps, -tap_step(window, d));
  ir::Shape shape = filters.sizes;
  shape[0] *= phases.count;
  filters = ir::split_axis(filters, {0, w->shape[0] / window.groups});
  filters.sizes.insert(filters.sizes.begin() + 1, phases.count);
  filters.strides.insert(filters.strides.begin() + 1, whole.strides[axis]);
  return ir::reshape(ir::view(w, filters), shape);
}

/// Moves the phases out of the channels, to an axis of their own just after `axis`.
Value phases_after(Value y, int64_t axis, int64_t groups, int64_t phases) {
  ir::Shape shape = y->shape;
  shape[1] /= phases;
  ir::Shape apart = shape;
  apart[1] /= groups;
  apart.insert(apart.begin() + 1, {ir::Size(groups), ir::Size(phases)});
  ir::Axes order = ir::all_axes(std::ssize(apart));
  std::rotate(order.begin() + 2, order.begin() + 3, order.begin() + axis + 3);
  shape.insert(shape.begin() + axis + 1, phases);
  return ir::reshape(ir::permute(ir::reshape(y, apart), order), shape);
}

/// The spatial axes before `d` are ordinary already.
Value by_phases(Value x, Value w, const ir::Window& window, const ir::Shape& result, int64_t d,
                const Convolve& convolve) {
  if (d == std::ssize(window.stride)) return convolve(x, w, window, result);
  const int64_t axis = 2 + d;
  const int64_t stride = window.stride[d];
  ir::Shape shape = result;
  shape[axis] = ceil_div(result[axis], stride);

  std::vector<Value> parts;
  for (const Phases& phases : phases_along(window, d, w->shape[axis].fixed())) {
    ir::Shape together = shape;
    together[1] *= phases.count;
    Value part = ir::full(*x->graph, 0.0, x->dtype, together);
    if (phases.taps > 0) {
      ir::Window ordinary = window;
      ordinary.stride[d] = 1;
      ordinary.padding[d] = phases.padding;
      ordinary.dilation[d] = tap_step(window, d) * window.dilation[d] / stride;
      part = by_phases(x, filters_of(w, window, d, phases), ordinary, together, d + 1, convolve);
    }
    parts.push_back(phases_after(part, axis, window.groups, phases.count));
  }
  shape[axis] *= stride;
  return ir::slice(ir::reshape(ir::concat(parts, axis + 1), shape), axis, 0, result[axis]);
}

}  // namespace

Value convolve_transposed(Value x, Value w, const ir::Window& window, const ir::Shape& result,
                          const Convolve& convolve) {
  // Phases differ in their padding, and would each make a padded copy. Quantised ones must, because
  // their zero is their own.
  if (ir::as_quantized(w)) return by_phases(x, w, window, result, 0, convolve);
  ir::Window inside = window;
  for (int64_t d = 0; d < std::ssize(window.stride); ++d) {
    const int64_t reach = (w->shape[2 + d].fixed() - 1) * window.dilation[d];
    if (reach < window.stride[d]) continue;
    const int64_t zeros =
        std::max<int64_t>(ceil_div(reach - window.padding[d], window.stride[d]), 0);
    x = ir::pad(x, 2 + d, zeros, zeros, 0.0);
    inside.padding[d] += zeros * window.stride[d];
  }
  return by_phases(x, w, inside, result, 0, convolve);
}

}  // namespace braid::schedule
