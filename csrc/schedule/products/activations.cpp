#include "schedule/products/activations.h"

#include <limits>

#include "ir/build.h"
#include "ir/formula.h"
#include "schedule/products/product_builder.h"

namespace braid::schedule {
namespace {

using ir::DType;
using ir::Op;
using ir::Value;

// An outlier coarsens only its own stretch, but each stretch costs the micro-kernel three
// instructions for each total. SmolLM2-135M's perplexity rises by 0.4% with stretches of up to 128,
// by 1.1% with 256, and by 2.8% with whole rows.
constexpr int64_t kLongestStretch = 192;
constexpr int64_t kShortestStretch = 32;
constexpr int64_t kStretchUnit = 16;

Value fold(Op op, Value x) { return ir::reduce(op, x, {x->rank() - 1}); }
Value without_last_axis(Value x) { return ir::select_index(x, x->rank() - 1, 0); }
Value nan_unless_finite(Value x) { return x + (x - x); }
Value inverse_of(Value scale) { return 1 / maximum(scale, std::numeric_limits<float>::min()); }

/// The two ends are scaled first, since their difference may overflow.
Value step_between(Value low, Value high) {
  return nan_unless_finite(high * (1.0 / 255) - low * (1.0 / 255));
}

}  // namespace

Value in_stretches(Value x, int64_t stretch) {
  return ir::reshape(x, joined(first_axes(x, x->rank() - 1), {x->shape.back() / stretch, stretch}));
}

int64_t choose_stretch(int64_t depth) {
  for (const int64_t unit : {kStretchUnit, ir::kBytesInALane}) {
    for (int64_t stretch = kLongestStretch; stretch >= kShortestStretch; stretch -= unit)
      if (depth % stretch == 0) return stretch;
  }
  return depth;
}

Stretched quantize_by_range(Value x, int64_t stretch) {
  const Value parts = in_stretches(x, stretch);
  const Value low = fold(Op::Min, parts);
  const Value scales = step_between(low, fold(Op::Max, parts));
  const Value values = ir::quantize((parts - low) * inverse_of(scales), DType::UInt8);
  return {ir::reshape(values, x->shape), without_last_axis(scales), without_last_axis(low)};
}

Stretched quantize_by_magnitude(Value x, int64_t stretch) {
  const Value parts = in_stretches(x, stretch);
  const Value scales = nan_unless_finite(fold(Op::Max, abs(parts)) * (1.0 / 127));
  const Value values = ir::quantize(parts * inverse_of(scales), DType::Int8);
  const Value sums = ir::cast(fold(Op::Add, ir::cast(values, DType::Int32)), DType::Float32);
  return {ir::reshape(values, x->shape), without_last_axis(scales),
          without_last_axis(-(scales * sums))};
}

ir::Quantized quantize_images(Value x) {
  ir::Axes image = ir::all_axes(x->rank());
  image.erase(image.begin());
  const Value low = minimum(ir::reduce(Op::Min, x, image), 0);
  const Value scales = step_between(low, maximum(ir::reduce(Op::Max, x, image), 0));
  const Value zero_points = ir::quantize(-low * inverse_of(scales), DType::UInt8);
  const Value values =
      ir::quantize(fma(x, inverse_of(scales), ir::cast(zero_points, DType::Float32)), DType::UInt8);
  return {values, ir::expand(scales, x->shape), ir::expand(zero_points, x->shape)};
}

}  // namespace braid::schedule
