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
// Fewer channels would not fill a vector.
constexpr int64_t kLeastChannelsInARun = 8;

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

Value only_bias(const Convolving& c) {
  return c.bias ? ir::expand(along_channels(c.bias, c), c.result)
                : ir::full(*c.x->graph, 0.0, c.x->dtype, c.result);
}

/// Whether the phases had best be stored side by side in a channels-last image. Left to itself,
/// lowering could not tell where their axes belong.
bool interleaves_pixels(const Convolving& c) {
  const std::vector<int64_t>& strides = c.window.stride;
  return std::ranges::max(strides) > 1 && surely(c.result[1] >= kLeastChannelsInARun) &&
         (c.wanted != Channels::First || strides.back() <= kLongestStrideKeptApart);
}

/// Makes the phases further channels, of an ordinary convolution.
class PhaseSplitter {
 public:
  PhaseSplitter(const Convolving& whole, const Convolve& convolve)
      : convolve_(convolve),
        channels_first_(whole.wanted == Channels::First && !ir::as_quantized(whole.w)),
        groups_(whole.window.groups) {}

  /// The spatial axes before `d` are ordinary already. The result has whole strides.
  Value split(const Convolving& c, int64_t d) const {
    if (d == std::ssize(c.window.stride)) return convolve_(c);
    const int64_t axis = 2 + d;
    const int64_t stride = c.window.stride[d];
    ir::Shape shape = c.result;
    shape[axis] = c.result[axis] / stride;

    std::vector<Value> parts;
    for (const Phases& phases : phases_along(c.window, d, c.w->shape[axis].fixed())) {
      Convolving ordinary = c;
      ordinary.result = shape;
      ordinary.result[1] *= phases.count;
      if (c.bias) ordinary.bias = for_each_phase(c.bias, phases.count);
      Value part;
      if (phases.taps == 0) {
        part = only_bias(ordinary);
      } else {
        ordinary.w = filters_of(c, d, phases);
        ordinary.window.stride[d] = 1;
        ordinary.window.padding[d] = phases.padding;
        ordinary.window.dilation[d] = tap_step(c.window, d) * c.window.dilation[d] / stride;
        if (phases.count > 1) ordinary.wanted = Channels::Last;
        part = split(ordinary, d + 1);
      }
      parts.push_back(phases_after(part, axis, phases.count));
    }
    return ir::reshape(ir::concat(parts, axis + 1), c.result);
  }

 private:
  /// The phases lie between two parts of the channels, of which this is the outer. Whichever the
  /// reader wants innermost, the phases or a group's channels, is then copied in whole runs.
  ir::Size outside_phases(const ir::Size& channels) const {
    return channels_first_ ? channels : groups_;
  }

  Value for_each_phase(Value bias, int64_t phases) const {
    const ir::Size outside = outside_phases(bias->numel());
    const ir::Size inside = bias->numel() / outside;
    const Value each =
        ir::expand(ir::reshape(bias, {outside, 1, inside}), {outside, phases, inside});
    return ir::reshape(each, {each->numel()});
  }

  Value filters_of(const Convolving& c, int64_t d, const Phases& phases) const {
    const int64_t axis = 2 + d;
    const ir::Geometry whole = ir::Geometry::contiguous(c.w->shape);
    ir::Geometry filters = whole.sliced(axis, phases.last_tap, phases.taps, -tap_step(c.window, d));
    ir::Shape shape = filters.sizes;
    filters = ir::split_axis(filters, {0, shape[0] / outside_phases(shape[0])});
    filters.sizes.insert(filters.sizes.begin() + 1, phases.count);
    filters.strides.insert(filters.strides.begin() + 1, whole.strides[axis]);
    shape[0] *= phases.count;
    return ir::reshape(ir::view(c.w, filters), shape);
  }

  /// Moves the phases out of the channels, to an axis of their own just after `axis`.
  Value phases_after(Value y, int64_t axis, int64_t phases) const {
    ir::Shape shape = y->shape;
    shape[1] /= phases;
    const ir::Size outside = outside_phases(shape[1]);
    ir::Shape apart = shape;
    apart[1] /= outside;
    apart.insert(apart.begin() + 1, {outside, ir::Size(phases)});
    ir::Axes order = ir::all_axes(std::ssize(apart));
    std::rotate(order.begin() + 2, order.begin() + 3, order.begin() + axis + 3);
    shape.insert(shape.begin() + axis + 1, phases);
    return ir::reshape(ir::permute(ir::reshape(y, apart), order), shape);
  }

  const Convolve& convolve_;
  bool channels_first_;
  ir::Size groups_;
};

}  // namespace

Value convolve_transposed(Convolving c, const Convolve& convolve) {
  // Phases differ in their padding, and would each make a padded copy. Quantised ones must, because
  // their zero is their own.
  for (int64_t d = 0; d < std::ssize(c.window.stride) && !ir::as_quantized(c.w); ++d) {
    const int64_t stride = c.window.stride[d];
    const int64_t reach = (c.w->shape[2 + d].fixed() - 1) * c.window.dilation[d];
    if (reach < stride) continue;
    const int64_t zeros = std::max<int64_t>(ceil_div(reach - c.window.padding[d], stride), 0);
    c.x = ir::pad(c.x, 2 + d, zeros, zeros, 0.0);
    c.window.padding[d] += zeros * stride;
  }
  const ir::Shape exact = c.result;
  for (int64_t d = 0; d < std::ssize(c.window.stride); ++d)
    c.result[2 + d] = round_up(exact[2 + d], c.window.stride[d]);
  if (interleaves_pixels(c)) c.wanted = Channels::Last;
  Value y = PhaseSplitter(c, convolve).split(c, 0);
  if (c.wanted == Channels::Last)
    y = ir::permute(ir::copy(as_channels_last(y)),
                    ir::inverse_permutation(channels_last(y->rank())));
  return ir::view(y, {exact, ir::contiguous_strides(y->shape)});
}

}  // namespace braid::schedule
