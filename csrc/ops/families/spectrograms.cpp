#include <cmath>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/fourier.h"
#include "ops/views.h"

// `stft` and `istft` in real numbers. "fuser/spectrograms.h" puts these in place of the complex
// ops.

namespace braid::ops {
namespace {

/// What both directions share: how a signal is cut into frames.
struct Framing {
  Framing(const Call& call, const Tensor& x)
      : length(call["n_fft"].integer()), hop(call["hop_length"].integer_or(length / 4)) {
    const Tensor given = call["window"].optional_tensor();
    const int64_t width = call["win_length"].integer_or(length);
    require(ir::is_float(x.dtype()) && !ir::is_half(x.dtype()) && !x.is_empty(),
            "the input is empty, or not float32 or float64");
    require(hop > 0 && width > 0 && width <= length, "a length is out of range");
    require(given && given.dtype() == x.dtype() && guard_equal(given.sizes(), {width}),
            "the window is absent, or has the wrong dtype or length");
    require(call["onesided"].is_none() || call["onesided"].boolean(), "it is not one-sided");
    const int64_t before = (length - width) / 2;
    window = ir::unsqueeze(
        ir::pad(ir::reshape(given.read(), {width}), 0, before, length - width - before, 0.0), 1);
    scale = call["normalized"].boolean() ? 1 / std::sqrt(static_cast<double>(length)) : 1;
  }

  int64_t length;
  int64_t hop;
  Value window;  ///< [length, 1]
  double scale;  ///< of the spectrum
};

Argument stft(const Call& call) {
  const Tensor& x = call.self();
  const Framing framing(call, x);
  const auto [length, hop, window, scale] = framing;
  require((x.rank() == 1 || x.rank() == 2) && guard(x.size(-1) >= length),
          "the signal has the wrong rank, or is shorter than a frame");
  const Size batch = x.rank() == 2 ? x.size(0) : 1;
  const Size count = ((x.size(-1) - length) / hop + 1).settled();

  const Value frames = ir::view(x.read(), {{length, batch, count}, {1, x.size(-1), hop}});
  const Value windowed = frames * ir::unsqueeze(window * scale, 2);
  const Value spectrum = spectrum_of(ir::reshape(ir::copy(windowed), {length, batch * count}));
  const Value by_frame =
      ir::permute(ir::reshape(spectrum, {length / 2 + 1, 2, batch, count}), {2, 3, 0, 1});
  const Tensor result = transpose(make_tensor(by_frame), 1, 2);
  return x.rank() == 2 ? result : select(result, 0, 0);
}

/// The signals [batch, samples] that frames[length, batch, count] add up to.
Value overlap_and_add(Value frames, int64_t hop) {
  const int64_t length = frames->shape[0].fixed();
  const int64_t pieces = (length + hop - 1) / hop;
  const Size batch = frames->shape[1];
  const Size hops = frames->shape[2] + (pieces - 1);
  const Value padded =
      ir::pad(ir::pad(frames, 0, 0, pieces * hop - length, 0.0), 2, pieces - 1, pieces - 1, 0.0);
  // Each later piece of a frame meets an earlier frame.
  const ir::Strides strides = ir::contiguous_strides(padded->shape);
  const Geometry shifted{
      {pieces, hop, batch, hops}, {hop * strides[0] - 1, strides[0], strides[1], 1}, pieces - 1};
  const Value sums = ir::select_index(sum(ir::view(padded, shifted), {0}), 0, 0);
  return ir::reshape(ir::permute(sums, {1, 2, 0}), {batch, hops * hop});
}

Argument istft(const Call& call) {
  const Tensor& real = call.self();
  const Tensor& imaginary = call["imaginary"].tensor();
  const Framing framing(call, real);
  const auto [length, hop, window, scale] = framing;
  const int64_t bins = length / 2 + 1;
  require((real.rank() == 2 || real.rank() == 3) && guard(real.size(-2) == bins) &&
              imaginary.dtype() == real.dtype() && guard_equal(imaginary.sizes(), real.sizes()) &&
              hop <= call["win_length"].integer_or(length),
          "the parts or the hop do not suit a length of {}", length);
  const Size batch = real.rank() == 3 ? real.size(0) : 1;
  const Size count = real.size(-1);

  const auto by_bin = [&](const Tensor& part) {
    return ir::permute(ir::reshape(part.read(), {1, batch, bins, count}), {2, 0, 1, 3});
  };
  const Value spectrum =
      ir::reshape(ir::concat({by_bin(real), by_bin(imaginary)}, 1), {bins, 2, batch * count});
  const Value frames =
      frames_of(spectrum, length) * (window / (static_cast<double>(length) * scale));
  const Value signals = overlap_and_add(ir::reshape(frames, {length, batch, count}), hop);
  const Value envelope =
      overlap_and_add(ir::expand(ir::unsqueeze(window * window, 2), {length, 1, count}), hop);

  const int64_t start = call["center"].boolean() ? length / 2 : 0;
  const Size whole = length + hop * (count - 1);
  const Size kept = call["length"].size_or(whole - 2 * start);
  require(guard(kept > 0) && guard(start + kept <= whole), "the signal is not of that length");
  const Value divisor = ir::slice(envelope, 1, start, kept);
  // Eager raises where the windows leave a gap.
  constexpr double kLeastEnvelope = 1e-11;
  const Value gap = check_index(ir::cast(abs(divisor) < kLeastEnvelope, DType::Int32), 1);
  const Value result =
      ir::slice(signals, 1, start, kept) / (divisor + ir::cast(gap, divisor->dtype));
  return make_tensor(real.rank() == 3 ? result : ir::select_index(result, 0, 0));
}

}  // namespace

void define_spectrograms(Table& table) {
  table.begin_heading("Spectrograms");
  const Condition is_short{"n_fft", [](const Argument& n) { return has_short_steps(n.integer()); },
                           "short"};
  table.define("braid::stft", stft).only_if(is_short).autocast(Autocast::InnerSteps);
  table.define("braid::istft", istft).only_if(is_short).autocast(Autocast::InnerSteps);
}

}  // namespace braid::ops
