#include <algorithm>
#include <numeric>

#include <fmt/ranges.h>

#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/spatial.h"
#include "ops/views.h"

// A pool views its input as [leading..., windows..., taps...] and folds the taps. A tap that falls
// outside its window reads the nearest one inside, which changes no maximum; a sum masks it. Large
// windows are folded one axis after another.

namespace braid::ops {
namespace {

// A second pass over memory costs about as much as a 3x3 window does.
constexpr int64_t kMostTapsAtOnce = 9;

/// The windows along one spatial axis. The values have one element for each window.
struct Windows {
  Size count;
  Size taps;
  int64_t dilation;
  std::optional<Size> stride;  ///< if the windows are evenly spaced
  int64_t padding = 0;
  bool is_view = false;  ///< whether they are evenly spaced and every tap is inside
  Value start;
  Value first;  ///< the first and last tap inside the window
  Value last;
  Value padded_size;
};

/// How a window slides along one axis.
struct Slide {
  Size taps;
  Size stride;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool rounds_up = false;  ///< whether a last window that overhangs the padding counts
};

Windows sliding_windows(ir::Graph& graph, const Size& size, const Slide& slide) {
  const auto [taps, stride, padding, dilation, rounds_up] = slide;
  const Size reach = (taps - 1) * dilation;
  // The furthest that a window may start from the first. Rounding up lets it overhang, as long as
  // it starts before the far padding.
  Size room = size + 2 * padding - reach - 1;
  if (rounds_up) room = min(room + stride - 1, size + padding - 1);
  require(
      guard(room >= 0) && guard(2 * padding <= taps) && (padding == 0 || guard(dilation <= size)),
      "{} taps padded by {} do not fit size {}", taps, padding, size);
  const Size count = (room / stride + 1).settled();

  const Value start = ir::iota(graph, {count}) * stride - padding;
  const auto whole_steps = [&](Value excess) {
    return (relu(excess) + (dilation - 1)) / dilation * dilation;
  };
  const bool is_inside =
      padding == 0 && (!rounds_up || surely((count - 1) * stride + reach < size));
  return {.count = count,
          .taps = taps,
          .dilation = dilation,
          .stride = stride,
          .padding = padding,
          .is_view = is_inside,
          .start = start,
          .first = start + whole_steps(-start),
          .last = start + reach - whole_steps(start + (reach - size + 1)),
          .padded_size = minimum(size + padding - start, taps)};
}

Windows adaptive_windows(ir::Graph& graph, const Size& size, const Size& count) {
  if (const auto taps = exact_quotient(size, count))
    return sliding_windows(graph, size, {.taps = *taps, .stride = *taps});
  const Value scaled = ir::iota(graph, {count}) * size;
  const Value first = scaled / count;
  const Value last = (scaled + (size - 1)) / count;
  // Windows start at multiples of `grain / count`, so the longest spans this many elements.
  const bool are_known = size.is_constant() && count.is_constant();
  const int64_t grain = are_known ? std::gcd(size.fixed(), count.fixed()) : 1;
  const Size longest = ceil_div(size + count - grain, count);
  return {.count = count,
          .taps = longest,
          .dilation = 1,
          .start = first,
          .first = first,
          .last = last,
          .padded_size = last - first + 1};
}

class Pool {
 public:
  Pool(const Call& call, int64_t axes) : call_(call), x_(call.self()), leading_(x_.rank() - axes) {
    require((leading_ == 1 || leading_ == 2) &&
                guard(ir::numel(std::span(x_.sizes()).subspan(leading_ - 1)) > 0),
            "shape {} does not have channels and {} spatial axes", x_.sizes(), axes);
    call.has("output_size") ? place_adaptive(axes) : place_sliding(axes);
  }

  Value maximum() const {
    if (!x_.needs_gradient()) return peaks();
    // The gradient goes to the place that eager reports, and ties do not share it.
    const Value x = x_.read_widened();
    Shape flat(x->shape.begin(), x->shape.begin() + leading_);
    flat.push_back(ir::numel(std::span(x->shape).subspan(leading_)));
    const Value place = place_of_maximum();
    ir::Indexing indexing{.indexed = {leading_}, .walks = ir::all_axes(leading_)};
    indexing.walks.resize(x->rank(), -1);
    return with_gradient_of(peaks(),
                            ir::gather(ir::reshape(x, flat), {place}, indexing, place->shape));
  }

  /// The flat spatial position of the first maximum, or of the last NaN.
  Value place_of_maximum() const {
    Value place = ir::full(call_.graph, int64_t{0}, DType::Int64);
    for (int64_t d = 0; d < axes(); ++d) place = place * x_.size(leading_ + d) + clamped(d);
    const Value values = taps();
    const Value peak = ir::reduce(ir::Op::Max, values, tap_axes());
    const Value first = fold(ir::Op::Min, where(equal(values, peak), place, INT64_MAX));
    return where(is_nan(peaks()), fold(ir::Op::Max, where(is_nan(values), place, 0)), first);
  }

  Value average() const {
    const bool counts_padding = call_.flag("count_include_pad");
    Value values = is_separated() ? Value() : taps();
    Value divisor = ir::full(call_.graph, int64_t{1}, DType::Int64);
    for (int64_t d = 0; d < axes(); ++d) {
      const Windows& along = windows_[d];
      if (along.is_view) {
        divisor = divisor * along.taps;
        continue;
      }
      if (values) values = where(equal(position(d), clamped(d)), values, 0);
      const Value size = counts_padding ? along.padded_size : along.last - along.first + 1;
      divisor = divisor * before_axes(size, axes() - 1 - d);
    }
    if (const Argument& given = call_.optional("divisor_override"); !given.is_none()) {
      require(guard(given.size() != 0), "the divisor is zero");
      divisor = ir::number_like(divisor, given.size());
    }
    const Value sums = values ? fold(ir::Op::Add, values) : fold_each_axis(ir::Op::Add);
    return sums / ir::cast(divisor, sums->dtype);
  }

  /// A new tensor, which is channels-last if the input is and eager's kernel `keeps_format`.
  Tensor result(Value value, DType type, bool keeps_format) const {
    value = ir::cast(value, type);
    if (!keeps_format || leading_ == 1) return make_tensor(value);
    if (axes() > 1) return make_tensor(value, suggest_memory_format(x_));
    // Eager pools a sequence as an image of one row.
    return select(make_tensor(ir::unsqueeze(value, 2), suggest_memory_format(unsqueeze(x_, 2))), 2,
                  0);
  }

 private:
  int64_t axes() const { return std::ssize(windows_); }

  Value peaks() const {
    return is_separated() ? fold_each_axis(ir::Op::Max) : fold(ir::Op::Max, taps());
  }

  void place_adaptive(int64_t axes) {
    require(std::ssize(call_["output_size"].sizes()) == axes, "output_size has the wrong length");
    for (const Size& count : checked_shape(sizes_per_axis(call_, "output_size", axes, 1))) {
      windows_.push_back(adaptive_windows(call_.graph, x_.size(leading_ + this->axes()), count));
    }
  }

  void place_sliding(int64_t axes) {
    // A global pool is often written with the input's own sizes as its kernel.
    const Shape taps = checked_shape(sizes_per_axis(call_, "kernel_size", axes, 1));
    const Shape strides =
        call_["stride"].sizes().empty() ? taps : sizes_per_axis(call_, "stride", axes, 1);
    const std::vector<int64_t> padding = per_axis(call_, "padding", axes, 0);
    const std::vector<int64_t> dilation = call_.has("dilation")
                                              ? per_axis(call_, "dilation", axes, 1)
                                              : std::vector<int64_t>(axes, 1);
    for (int64_t d = 0; d < axes; ++d) {
      windows_.push_back(sliding_windows(call_.graph, x_.size(leading_ + d),
                                         {.taps = taps[d],
                                          .stride = strides[d],
                                          .padding = padding[d],
                                          .dilation = dilation[d],
                                          .rounds_up = call_["ceil_mode"].boolean()}));
    }
  }

  Value by_window(Value x, int64_t d) const { return before_axes(x, 2 * axes() - 1 - d); }

  Value position(int64_t d) const {
    const Value steps = ir::iota(call_.graph, {windows_[d].taps}) * windows_[d].dilation;
    return by_window(windows_[d].start, d) + before_axes(steps, axes() - 1 - d);
  }

  Value clamped(int64_t d) const {
    if (windows_[d].is_view) return position(d);
    return clamp(position(d), by_window(windows_[d].first, d), by_window(windows_[d].last, d));
  }

  Value taps() const {
    const Value x = x_.read_widened();
    Geometry view = Geometry::contiguous(x->shape);
    std::vector<Value> indices;
    for (int64_t d = 0; d < axes(); ++d) {
      const Windows& along = windows_[d];
      view.sizes.push_back(along.taps);
      view.strides.push_back(view.strides[leading_ + d] * along.dilation);
      view.sizes[leading_ + d] = along.count;
      view.strides[leading_ + d] *= along.is_view ? *along.stride : Size(0);
      indices.push_back(clamped(d));
    }
    checked_shape(view.sizes);
    if (std::ranges::all_of(windows_, &Windows::is_view)) return ir::view(x, view);
    return gather_trailing(x, indices, {view.sizes.begin() + leading_, view.sizes.end()});
  }

  /// Whether folding each axis apart saves gathers, or the work that overlapping windows share.
  bool is_separated() const {
    int64_t all_taps = 1;
    bool saves = false;
    for (const Windows& along : windows_) {
      all_taps *= along.taps.typical();
      saves |= !along.is_view ||
               (!same(along.count, 1) && along.taps.typical() > along.stride->typical());
    }
    return saves && (axes() == 1 || all_taps > kMostTapsAtOnce);
  }

  /// The last axis comes last, when there is least to pad or gather along it.
  Value fold_each_axis(ir::Op op) const {
    Value x = x_.read_widened();
    for (int64_t d = 0; d < axes(); ++d) {
      const int64_t tap_axis = leading_ + d + 1;
      x = ir::select_index(ir::reduce(op, taps_along(x, d, op), {tap_axis}), tap_axis, 0);
    }
    return x;
  }

  /// x with [windows, taps] in place of one axis. Taps outside a window are the op's identity.
  Value taps_along(Value x, int64_t d, ir::Op op) const {
    const Windows& along = windows_[d];
    const int64_t axis = leading_ + d;
    const ir::Scalar identity = ir::identity_of(op, x->dtype);
    if (!along.is_view && (d + 1 < axes() || !along.stride)) {
      const Value place =
          before_axes(along.start, 1) + ir::iota(call_.graph, {along.taps}) * along.dilation;
      const Value inside = clamp(place, before_axes(along.first, 1), before_axes(along.last, 1));
      return where(before_axes(equal(place, inside), axes() - 1 - d), ir::take(x, axis, inside),
                   identity);
    }
    const Size& stride = *along.stride;
    // A window that rounding up lets in overhangs by less than a stride.
    if (!along.is_view) x = ir::pad(x, axis, along.padding, along.padding + stride - 1, identity);
    Geometry view = Geometry::contiguous(x->shape);
    view.sizes[axis] = along.count;
    view.sizes.insert(view.sizes.begin() + axis + 1, along.taps);
    view.strides.insert(view.strides.begin() + axis + 1, view.strides[axis] * along.dilation);
    view.strides[axis] *= stride;
    checked_shape(view.sizes);
    return ir::view(x, view);
  }

  Axes tap_axes() const {
    Axes taps(axes());
    std::iota(taps.begin(), taps.end(), x_.rank());
    return taps;
  }

  Value fold(ir::Op op, Value taps) const {
    return ir::reshape(ir::reduce(op, taps, tap_axes()),
                       {taps->shape.begin(), taps->shape.end() - axes()});
  }

  const Call& call_;
  Tensor x_;
  int64_t leading_;
  std::vector<Windows> windows_;
};

Lowering max_pool(int64_t axes, bool with_indices) {
  return [=](const Call& call) -> Argument {
    const DType type = call.self().dtype();
    const bool is_adaptive = call.has("output_size");
    require(type != DType::Bool, "the tensor is bool");
    if (is_adaptive || (axes == 1 && !with_indices)) require_float(type);
    const Pool pool(call, axes);
    const bool keeps_format = axes == 1 ? with_indices : axes == 2 || !is_adaptive;
    const Tensor values = pool.result(pool.maximum(), type, keeps_format);
    if (!with_indices) return values;
    return Argument::List{values, pool.result(pool.place_of_maximum(), DType::Int64, keeps_format)};
  };
}

Lowering average_pool(int64_t axes) {
  return [=](const Call& call) {
    const Tensor& x = call.self();
    if (x.dtype() != DType::Int64 || call.has("output_size")) require_float(x.dtype());
    const Pool pool(call, axes);
    if (axes == 3 && call.has("kernel_size")) {
      const Shape taps = sizes_per_axis(call, "kernel_size", axes, 1);
      const auto fits = [](const Size& a, const Size& b) { return guard(a <= b); };
      require(
          !ir::is_half(x.dtype()) && std::ranges::equal(taps, std::span(x.sizes()).last(3), fits),
          "the tensor is half-precision, or smaller than the kernel");
    }
    const bool is_global = guard_equal(call.optional("output_size").sizes(), Shape(axes, 1));
    return pool.result(pool.average(), x.dtype(), /*keeps_format=*/axes < 3 || is_global);
  };
}

}  // namespace

void define_pools(Table& table) {
  table.begin_heading("Pooling");
  for (const int64_t axes : {1, 2, 3}) {
    table.define(fmt::format("max_pool{}d", axes), max_pool(axes, false));
    table.define(fmt::format("max_pool{0}d_with_indices adaptive_max_pool{0}d", axes),
                 max_pool(axes, true));
    table.define(fmt::format("avg_pool{0}d adaptive_avg_pool{0}d", axes), average_pool(axes));
    if (axes > 1) table.define(fmt::format("_adaptive_avg_pool{}d", axes), average_pool(axes));
  }
  table.describe("max_pool3d avg_pool3d adaptive_max_pool3d adaptive_avg_pool3d")
      .autocast(Autocast::ToFloat32);
}

}  // namespace braid::ops
