#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/indices.h"
#include "ops/spatial.h"

// A grid's points run from -1 to 1, and list the last spatial axis first. Eager has one kernel for
// images and another for volumes. They round coordinates and treat NaN differently, and so does
// this.

namespace braid::ops {
namespace {

// Both are numbered as in torch.
enum class Method : uint8_t { Linear, Nearest, Cubic };
enum class Padding : uint8_t { Zeros, Border, Reflection };

// From so many on, it pays to transpose the input so that a pixel's channels are whole vectors.
constexpr int64_t kManyChannels = 16;

/// An element near each point. The values have shape [batch, points, 1].
struct Neighbour {
  Value place;
  Value is_inside;
  Value weight;  ///< null if it is the only one
};

template <typename Mode>
Mode mode_of(const Argument& number, Mode last) {
  require(number.integer() >= 0 && number.integer() <= static_cast<int64_t>(last),
          "a mode is unknown");
  return static_cast<Mode>(number.integer());
}

class Sampler {
 public:
  explicit Sampler(const Call& call)
      : x_(call.self()),
        grid_(call["grid"].tensor()),
        axes_(x_.rank() - 2),
        method_(mode_of(call["interpolation_mode"], axes_ == 2 ? Method::Cubic : Method::Nearest)),
        padding_(mode_of(call["padding_mode"], Padding::Reflection)),
        aligns_corners_(call["align_corners"].boolean()) {
    require((axes_ == 2 || axes_ == 3) && grid_.rank() == x_.rank() && !x_.is_empty() &&
                guard(grid_.size(0) == x_.size(0)) && guard(grid_.size(-1) == axes_),
            "a grid of shape {} does not suit shape {}", grid_.sizes(), x_.sizes());
    require(grid_.dtype() == x_.dtype() && ir::is_float(x_.dtype()) && !ir::is_half(x_.dtype()),
            "the input and the grid are not both float32 or float64");
  }

  Tensor sample() const {
    const Size batch = x_.size(0);
    const Size channels = x_.size(1);
    Value table = ir::transpose(ir::reshape(x_.read(), {batch, channels, pixels()}), 1, 2);
    if (method_ != Method::Nearest && channels.typical() >= kManyChannels &&
        4 * points().typical() >= pixels().typical())
      table = ir::copy(table);

    Value total;
    for (const Neighbour& at : neighbours()) {
      Value term = ir::gather(table, {ir::cast(at.place, DType::Int64)}, along_axis(1, 3),
                              {batch, points(), channels});
      term = axes_ == 2 ? affine(where(at.is_inside, term, 0), at.weight, {})
                        : where(at.is_inside, affine(term, at.weight, {}), 0);
      total = total ? total + term : term;
    }
    if (method_ == Method::Nearest) total = with_gradient(total, {total, grid_.read()}, nullptr);
    Shape shape{batch, channels};
    shape.insert(shape.end(), grid_.sizes().begin() + 1, grid_.sizes().end() - 1);
    return make_tensor(ir::reshape(ir::transpose(total, 1, 2), shape));
  }

 private:
  Size pixels() const { return ir::numel(std::span(x_.sizes()).subspan(2)); }
  Size points() const { return ir::numel(std::span(grid_.sizes()).subspan(1, axes_)); }

  /// With flat places in the image.
  std::vector<Neighbour> neighbours() const {
    std::vector<Neighbour> all = neighbours_along(0);
    for (int64_t d = 1; d < axes_; ++d) {
      for (const Neighbour& outer : std::exchange(all, {})) {
        for (const Neighbour& inner : neighbours_along(d)) {
          all.push_back({outer.place * x_.size(2 + d) + inner.place,
                         outer.is_inside & inner.is_inside,
                         inner.weight ? inner.weight * outer.weight : Value()});
        }
      }
    }
    return all;
  }

  std::vector<Neighbour> neighbours_along(int64_t d) const {
    const Value grid = ir::reshape(grid_.read(), {x_.size(0), points(), axes_});
    const Value size = ir::number_like(grid, x_.size(2 + d));
    // AVX2 can neither convert to int64 nor multiply it.
    const DType place_type = guard(pixels() <= INT32_MAX) ? DType::Int32 : DType::Int64;
    const auto at = [&](Value place, Value weight) -> Neighbour {
      const Value is_inside = (place >= 0) & (place < size);
      return {ir::cast(where(is_inside, place, 0), place_type), is_inside, weight};
    };

    Value place = in_pixels(ir::slice(grid, 2, axes_ - 1 - d, 1), size);
    if (method_ != Method::Cubic) place = padded(place, size);
    if (method_ == Method::Nearest) return {at(round(place), {})};
    const Value below = floor(place);
    const Value t = place - below;
    if (method_ == Method::Linear) return {at(below, 1 - t), at(below + 1, t)};
    std::vector<Neighbour> four;
    for (const Value weight : cubic_weights(t))
      four.push_back(at(padded(below + (std::ssize(four) - 1), size), weight));
    return four;
  }

  Value in_pixels(Value point, Value size) const {
    if (aligns_corners_) return (point + 1) * ((size - 1) * 0.5);
    return axes_ == 2 ? fma(point + 1, size * 0.5, -0.5) : (point + 1) * (size * 0.5) - 0.5;
  }

  Value padded(Value place, Value size) const {
    if (padding_ == Padding::Zeros) return place;
    if (padding_ == Padding::Reflection) {
      const double edge = aligns_corners_ ? 0 : -0.5;
      const Value period = 2 * (aligns_corners_ ? size - 1 : size);
      const Value distance = abs(place - edge);
      const Value rest =
          axes_ == 2 ? fma(-trunc(distance / period), period, distance) : rem(distance, period);
      place = where(period - rest <= rest, period - rest, rest) + edge;
    }
    const Value inside = saturate(place, 0, size - 1);
    return axes_ == 2 ? where(place > 0, inside, 0) : where(place < size - 1, inside, size - 1);
  }

  Tensor x_;
  Tensor grid_;
  int64_t axes_;
  Method method_;
  Padding padding_;
  bool aligns_corners_;
};

Argument affine_grid(const Call& call) {
  const Tensor& theta = call.self();
  const Shape sizes = checked_shape(call["size"].sizes());
  const int64_t axes = std::ssize(sizes) - 2;
  require((axes == 2 || axes == 3) && !ir::is_empty(sizes) &&
              guard_equal(theta.sizes(), {sizes[0], axes, axes + 1}),
          "a theta of shape {} does not suit size {}", theta.sizes(), sizes);
  require(ir::is_float(theta.dtype()) && !ir::is_half(theta.dtype()),
          "theta is not float32 or float64");

  Shape spread(axes + 2, 1);
  spread.front() = sizes[0];
  spread.back() = axes;
  const auto column = [&](int64_t k) {
    return ir::reshape(ir::slice(theta.read(), 2, k, 1), spread);
  };
  Value grid = column(axes);
  for (int64_t d = 0; d < axes; ++d) {
    const Size& count = sizes[2 + d];
    const Value steps = ir::cast(ir::iota(call.graph, {count}) * 2 - (count - 1), theta.dtype());
    const Value place = steps / (call["align_corners"].boolean() ? max(count - 1, 1) : count);
    grid = fma(before_axes(place, axes - d), column(axes - 1 - d), grid);
  }
  return make_tensor(grid);
}

}  // namespace

void define_grids(Table& table) {
  table.begin_heading("Resizing");
  const auto sampling = [](std::optional<int64_t> rank) {
    return [rank](const Call& call) {
      require(rank.value_or(call.self().rank()) == call.self().rank(), "the rank is wrong");
      return Sampler(call).sample();
    };
  };
  table.define("grid_sampler", sampling({})).autocast(Autocast::ToFloat32);
  table.define("grid_sampler_2d", sampling(4)).autocast(Autocast::ToFloat32);
  table.define("grid_sampler_3d", sampling(5)).autocast(Autocast::ToFloat32);
  table.define("affine_grid_generator", affine_grid).autocast(Autocast::InnerSteps);
}

}  // namespace braid::ops
