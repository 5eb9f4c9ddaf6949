#include <cmath>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/fraction.h"
#include "ops/spatial.h"

// Along each spatial axis, a result is a weighted sum of a few source elements. Source coordinates
// are worked out in eager's precision and order, since a last bit can pick another element.

namespace braid::ops {
namespace {

enum class Method : uint8_t { Nearest, NearestExact, Linear, Cubic };

struct Axis {
  Size source_size;
  Size size;
  double factor;  ///< as the caller gave it, or 0
};

/// One source element for each place along an axis. Without a weight it is copied.
struct Sample {
  Value index;
  Value weight;
};

/// `size * factor` in float64, rounded down.
Size scaled_size(const Size& size, double factor) {
  if (const auto fraction = size.is_constant() ? std::nullopt : as_fraction(factor)) {
    // The float's error shows only where the exact product is whole, and only if the float is so
    // far below the fraction that the product can round to the float before that whole number.
    const auto [numerator, denominator] = *fraction;
    const auto top = static_cast<double>(numerator);
    const bool may_fall_short =
        std::fma(factor, static_cast<double>(denominator), -top) < -top * 0x1p-54;
    if (!may_fall_short || guard(size * numerator % denominator != 0))
      return size * numerator / denominator;
  }
  const double scaled = static_cast<double>(size.fixed()) * factor;
  require(std::abs(scaled) <= INT32_MAX, "a size of {} is out of range", scaled);
  return static_cast<int64_t>(scaled);
}

std::vector<Axis> resized_axes(const Call& call, int64_t count) {
  const Tensor& x = call.self();
  require(x.rank() == count + 2 && guard(ir::numel(std::span(x.sizes()).subspan(1)) > 0),
          "shape {} does not have a batch, channels and {} spatial axes", x.sizes(), count);
  const Shape sizes = call["output_size"].sizes();
  std::vector<double> factors = call.optional("scale_factors").reals();
  require(sizes.empty() != factors.empty() && std::ssize(sizes) + std::ssize(factors) == count,
          "it needs either {0} sizes or {0} factors", count);
  factors.resize(count);

  std::vector<Axis> axes;
  for (int64_t d = 0; d < count; ++d) {
    const Argument& given = call[static_cast<int>(std::ssize(call.arguments) - count + d)];
    if (!call.has("scale_factors") && !given.is_none()) factors[d] = given.real();
    const Size source_size = x.size(d + 2);
    const Size size = sizes.empty() ? scaled_size(source_size, factors[d]) : sizes[d];
    require(guard(size >= 1) && guard(size <= INT32_MAX), "a size of {} is out of range", size);
    axes.push_back({source_size, size.settled(), factors[d]});
  }
  return axes;
}

/// The distance in the source between neighbours in the result, as a 0-dim value like `place`.
Value step_of(const Axis& axis, Value place, bool aligns_corners) {
  if (!aligns_corners && axis.factor > 0) return ir::literal_like(place, 1 / axis.factor);
  const int64_t ends = aligns_corners ? 1 : 0;
  const Value span = ir::number(*place->graph, axis.source_size - ends, DType::Float64);
  return ir::cast(span / max(axis.size - ends, 1), place->dtype);
}

Value index_below(Value coordinate, const Axis& axis) {
  return minimum(ir::cast(floor(ir::cast(coordinate, DType::Float32)), DType::Int64),
                 axis.source_size - 1);
}

std::vector<Sample> samples_along(const Call& call, const Axis& axis, Method method) {
  const DType type = call.self().dtype() == DType::Float64 ? DType::Float64 : DType::Float32;
  const Value index = ir::iota(call.graph, {axis.size});
  const Value place = ir::cast(index, type);
  const bool aligns_corners = call.flag("align_corners");
  const Value step = step_of(axis, place, aligns_corners);
  if (method == Method::Nearest) return {{index_below(place * step, axis)}};
  if (method == Method::NearestExact) return {{index_below((place + 0.5) * step, axis)}};
  if (method == Method::Linear && guard(axis.size == axis.source_size)) return {{index}};

  Value source = aligns_corners ? place * step : fma(place + 0.5, step, -0.5);
  if (method == Method::Linear) source = relu(source);
  const Value below = index_below(source, axis);
  const Value t = clamp(source - ir::cast(below, type), 0, 1);
  const auto at = [&](int64_t offset) { return clamp(below + offset, 0, axis.source_size - 1); };
  if (method == Method::Linear) return {{at(0), 1 - t}, {at(1), t}};
  const std::array weights = cubic_weights(t);
  return {{at(-1), weights[0]}, {at(0), weights[1]}, {at(1), weights[2]}, {at(2), weights[3]}};
}

Value resample(Value x, int64_t axis, const std::vector<Sample>& samples) {
  Value total;
  for (const Sample& sample : samples) {
    const Value term = ir::take(x, axis, sample.index);
    if (!sample.weight) return term;
    total = affine(widened(term), before_axes(sample.weight, x->rank() - axis - 1), total);
  }
  return total;
}

/// Gathers all of a result's samples from x itself, given the `places` along the first axes.
Value resample_at_once(Value x, std::span<const std::vector<Sample>> samples, const Shape& sizes,
                       const std::vector<Value>& places = {}) {
  if (samples.empty()) return gather_trailing(x, places, sizes);
  const int64_t axes_after = std::ssize(samples) - 1;
  Value total;
  for (const Sample& sample : samples.front()) {
    std::vector<Value> more = places;
    more.push_back(before_axes(sample.index, axes_after));
    const Value term = resample_at_once(x, samples.subspan(1), sizes, more);
    if (!sample.weight) return term;
    total = affine(widened(term), before_axes(sample.weight, axes_after), total);
  }
  return total;
}

/// If nearest samples only repeat each element, how often. The step must be exact in a float.
std::optional<int64_t> repeats_along(const Axis& axis) {
  constexpr int64_t kExactInFloat32 = 1 << 23;
  for (const int64_t times : {1, 2, 4, 8}) {
    if ((axis.factor == 0 || axis.factor == static_cast<double>(times)) &&
        same(axis.size, times * axis.source_size) && can_assume(axis.size < kExactInFloat32))
      return times;
  }
  return std::nullopt;
}

Value resample(const Call& call, const std::vector<Axis>& axes, Method method) {
  std::vector<std::vector<Sample>> samples;
  Shape sizes;
  double share_read = 1;
  for (const Axis& axis : axes) {
    samples.push_back(samples_along(call, axis, method));
    sizes.push_back(axis.size);
    share_read *=
        static_cast<double>(samples.back().size()) * axis.size.mean() / axis.source_size.mean();
  }
  Value x = call.self().read();
  if (share_read <= 1) return resample_at_once(x, samples, sizes);

  // Gathers along the last axis cost the most, so they are done while the image is smallest.
  Axes order;
  for (int64_t d = std::ssize(axes) - 1; d >= 0; --d) {
    const bool shrinks = axes[d].size.mean() < axes[d].source_size.mean();
    order.insert(shrinks ? order.begin() : order.end(), d);
  }
  for (const int64_t d : order) {
    const auto times = method < Method::Linear ? repeats_along(axes[d]) : std::nullopt;
    x = times ? repeat_along(x, 2 + d, *times, Repeated::EachElement)
              : resample(x, 2 + d, samples[d]);
  }
  return x;
}

/// Eager has a second kernel for small or channels-last images (`_use_vectorized_kernel_cond_2d`).
/// Where a size stays the same or doubles, that kernel scales by exactly 1 or 2, even if the
/// caller's factor was 2.1.
bool ignores_inexact_factors(const Tensor& x, const std::vector<Axis>& axes) {
  constexpr int64_t kFewChannels = 3;
  constexpr int64_t kSmallHeightPlusWidth = 128;
  if (axes.size() == 1) return false;
  const auto format = axes.size() == 2 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
  return (is_contiguous(x, format) && guard(x.size(1) > kFewChannels)) ||
         (axes.size() == 2 && guard(axes[0].size + axes[1].size <= kSmallHeightPlusWidth));
}

/// Whether the size stays the same or doubles, though the caller's factor says otherwise.
bool has_inexact_factor(const Axis& axis) {
  const auto scales_by = [&](int64_t times) {
    return axis.factor != static_cast<double>(times) &&
           guard(axis.size == times * axis.source_size);
  };
  return axis.factor > 0 && (scales_by(1) || scales_by(2));
}

Lowering resize(int64_t count, Method method) {
  return [=](const Call& call) {
    const Tensor& x = call.self();
    if (method >= Method::Linear || x.dtype() != DType::UInt8) require_float(x.dtype());
    std::vector<Axis> axes = resized_axes(call, count);
    for (Axis& axis : axes) {
      if (method == Method::Nearest && has_inexact_factor(axis) && ignores_inexact_factors(x, axes))
        axis.factor = 0;
    }
    return make_tensor(ir::cast(resample(call, axes, method), x.dtype()), suggest_memory_format(x));
  };
}

/// The op that TorchScript's `interpolate` calls for a mode.
std::string op_for_mode(const std::string& mode, int64_t axes) {
  if (mode == "area") return fmt::format("aten::adaptive_avg_pool{}d", axes);
  return fmt::format("aten::upsample_{}{}d", mode, axes);
}

/// What older versions of torch script F.interpolate as. Unlike Python's, it works the factors out
/// anew from the sizes unless it is told not to.
Argument scripted_interpolate(const Call& call) {
  const Tensor& x = call.self();
  const int64_t axes = x.rank() - 2;
  const std::string& mode = call["mode"].string();
  const Argument& size = call["size"];
  const Argument& factor = call["scale_factor"];
  const Argument& aligns = call["align_corners"];
  require(!call["antialias"].boolean() && size.is_none() != factor.is_none() &&
              (aligns.is_none() || (mode != "nearest" && mode != "area")),
          "the options do not suit mode '{}' and rank {}", mode, x.rank());

  const Argument& given = size.is_none() ? factor : size;
  const Argument::List numbers = given.is_list() ? given.list() : Argument::List(axes, given);
  require(std::ssize(numbers) == axes, "it needs {} sizes or factors", axes);
  const Argument& recomputes = call["recompute_scale_factor"];
  const bool keeps_factors = size.is_none() && !recomputes.is_none() && !recomputes.boolean();
  Argument::List sizes;
  for (int64_t d = 0; d < axes; ++d) {
    sizes.emplace_back(size.is_none() ? scaled_size(x.size(d + 2), numbers[d].real())
                                      : numbers[d].size());
  }
  NamedArguments arguments = {
      {"self", x}, {"output_size", sizes}, {"align_corners", call.flag("align_corners")}};
  for (const Argument& number : numbers)
    arguments.emplace_back("scale", keeps_factors ? number : Argument());
  return run(call, op_for_mode(mode, axes), std::move(arguments));
}

}  // namespace

void define_resizes(Table& table) {
  table.begin_heading("Resizing");
  const auto define = [&](const std::string& name, int64_t axes, Method method) {
    table.define(fmt::format("{0}{1}d {0}{1}d.vec", name, axes), resize(axes, method));
  };
  for (const int64_t axes : {1, 2, 3}) {
    define("upsample_nearest", axes, Method::Nearest);
    define("_upsample_nearest_exact", axes, Method::NearestExact);
  }
  define("upsample_linear", 1, Method::Linear);
  define("upsample_bilinear", 2, Method::Linear);
  define("upsample_trilinear", 3, Method::Linear);
  define("upsample_bicubic", 2, Method::Cubic);
  table.define(
      "__interpolate __interpolate.size_list __interpolate.scale_list "
      "__interpolate.size_list_scale_list",
      scripted_interpolate);
}

}  // namespace braid::ops
