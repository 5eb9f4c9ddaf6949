#include <algorithm>
#include <span>

#include <fmt/ranges.h>

#include "ir/convolution_gradients.h"
#include "ops/families.h"
#include "ops/formulas.h"
#include "ops/spatial.h"
#include "ops/views.h"

namespace braid::ops {
namespace {

/// Whether eager hands the convolution to oneDNN, as `ConvParams::use_mkldnn` decides in ATen's
/// Convolution.cpp. That shows only in the strides of the result.
bool eager_uses_onednn(const Call& call, const Tensor& x, const Tensor& weight,
                       const ir::Window& window) {
  constexpr int64_t kSmallKernel = 3;
  constexpr int64_t kSmallInput = 20480;
  constexpr int64_t kLargeBatch = 16;
  const OneDnn& onednn = call.modes.onednn;
  if (window.transposed && call.has("output_padding")) {
    const auto extra = per_axis(call, "output_padding", std::ssize(window.stride), 0);
    if (!std::ranges::equal(extra, window.stride, std::less())) return false;
  }
  if (x.dtype() == DType::BFloat16) return onednn.takes_bfloat16;
  if (x.dtype() == DType::Float16) return onednn.takes_float16;

  const std::vector<int64_t> ones(window.stride.size(), 1);
  const int64_t height = weight.size(-2).fixed();
  const int64_t width = weight.size(-1).fixed();
  const bool is_pointwise =
      window.stride == ones && window.dilation == ones && height == 1 && width == 1;
  const bool is_large = window.groups > 1 || (height > kSmallKernel && width > kSmallKernel) ||
                        guard(x.size(0) > 1) ||
                        guard(ir::numel(std::span(x.sizes()).first(4)) > kSmallInput);
  return x.dtype() == DType::Float32 && onednn.takes_float32 && is_large &&
         (!is_pointwise || onednn.has_threads || guard(x.size(0) >= kLargeBatch));
}

MemoryFormat result_format(const Call& call, const Tensor& x, const Tensor& weight,
                           const ir::Window& window) {
  const MemoryFormat format = std::max(suggest_memory_format(x), suggest_memory_format(weight));
  if (format == MemoryFormat::Contiguous) return format;
  // Without oneDNN, eager keeps only the layout of images. It convolves each group by itself, and a
  // group of one element has no clear layout.
  const bool is_kept_anyway =
      x.rank() == 4 && (window.groups == 1 || guard(x.numel() > x.size(0) * window.groups));
  if (is_kept_anyway || eager_uses_onednn(call, x, weight, window)) return format;
  require(x.rank() == 5, "the layout of the result is ambiguous");
  return MemoryFormat::Contiguous;
}

Strides result_strides(const Call& call, Shape shape, const Tensor& x, const Tensor& weight,
                       const ir::Window& window) {
  if (x.rank() > 3) return strides_for(shape, result_format(call, x, weight, window));
  // Eager makes the input contiguous and convolves it as an image of one row.
  shape.insert(shape.begin() + 2, 1);
  const Tensor row = unsqueeze(contiguous(x), 2);
  Strides strides = strides_for(shape, result_format(call, row, unsqueeze(weight, 2), window));
  strides.erase(strides.begin() + 2);
  return strides;
}

/// Fills in the window's padding, and gives the spatial sizes of the result.
Shape place_window(const Call& call, const Tensor& x, const Tensor& weight, ir::Window& window) {
  const int64_t axes = x.rank() - 2;
  const bool is_named = call["padding"].is_string();
  const bool is_same = is_named && call["padding"].string() == "same";
  require(!is_named || is_same || call["padding"].string() == "valid", "the padding is unknown");
  const std::vector<int64_t> zeros(axes);
  window.padding = is_named ? zeros : per_axis(call, "padding", axes, 0);
  const std::vector<int64_t> extra =
      call.has("output_padding") ? per_axis(call, "output_padding", axes, 0) : zeros;

  Shape sizes;
  for (int64_t d = 0; d < axes; ++d) {
    const Size size = x.size(d + 2);
    const int64_t stride = window.stride[d];
    const int64_t reach = (weight.size(d + 2).fixed() - 1) * window.dilation[d];
    const int64_t margins = is_same ? reach : 2 * window.padding[d];
    window.padding[d] = margins / 2;
    require(!is_same || stride == 1, "'same' padding is strided");
    if (window.transposed) {
      require(extra[d] < std::max(stride, window.dilation[d]), "output_padding is too large");
      sizes.push_back((size - 1) * stride - margins + reach + extra[d] + 1);
    } else {
      sizes.push_back((size + margins - reach - 1) / stride + 1);
    }
    require(guard(size > 0) && guard(sizes.back() > 0),
            "a kernel of shape {} does not fit shape {}", weight.sizes(), x.sizes());
  }
  return sizes;
}

/// A convolution's checked arguments, as the IR takes them.
struct Layer {
  Value x;
  Value filters;
  ir::Window window;
  Shape output_spatial;
};

Layer layer_of(const Call& call, const Tensor& x, bool transposed) {
  const Tensor& weight = call["weight"].tensor();
  const int64_t axes = weight.rank() - 2;
  const int64_t groups = call["groups"].integer();
  require_float(x.dtype());
  require(weight.dtype() == x.dtype(), "the weight is not {}", ir::name_of(x.dtype()));
  require(axes >= 1 && axes <= 3 && x.rank() == weight.rank() && !weight.is_empty() && groups > 0 &&
              weight.size(0).fixed() % groups == 0,
          "cannot convolve {} with {} in {} groups", x.sizes(), weight.sizes(), groups);

  ir::Window window{.stride = per_axis(call, "stride", axes, 1),
                    .dilation = per_axis(call, "dilation", axes, 1),
                    .groups = groups,
                    .transposed = transposed};
  const Shape sizes = checked_shape(place_window(call, x, weight, window));
  const Value filters = weight.read_widened();
  return {x.read_widened(), transposed ? ir::swap_filter_channels(filters, groups) : filters,
          window, sizes};
}

Tensor convolve(const Call& call, const Tensor& x, bool transposed) {
  const auto [image, filters, window, sizes] = layer_of(call, x, transposed);
  Value result = ir::convolution(image, filters, window, sizes);
  if (const Tensor bias = call["bias"].optional_tensor()) {
    require(guard_equal(bias.sizes(), {result->shape[1]}) && bias.dtype() == x.dtype(),
            "the bias has the wrong shape or dtype");
    result = result + before_axes(bias.read_widened(), x.rank() - 2);
  }
  return make_tensor(ir::cast(result, x.dtype()),
                     result_strides(call, result->shape, x, call["weight"].tensor(), window));
}

/// The gradients of the input, the weight and the bias, or None for each that is not wanted.
Argument convolution_backward(const Call& call) {
  const Tensor& x = call["input"].tensor();
  const Tensor& weight = call["weight"].tensor();
  const Layer layer = layer_of(call, x, call.flag("transposed"));
  const auto& [image, filters, window, sizes] = layer;
  const Value result = ir::convolution(image, filters, window, sizes);
  require(!x.is_empty() && call.self().dtype() == x.dtype() &&
              guard_equal(call.self().sizes(), result->shape),
          "the input is empty, or the gradient has the wrong shape or dtype");
  const Value gradient = ir::expand(call.self().read_widened(), result->shape);
  const auto laid_out = [&](Value value) {
    return make_tensor(ir::cast(value, x.dtype()),
                       result_strides(call, value->shape, x, weight, layer.window));
  };

  const Argument::List& is_wanted = call["output_mask"].list();
  require(is_wanted.size() == 3, "output_mask does not have three entries");
  Argument::List gradients(3);
  if (is_wanted[0].boolean())
    gradients[0] = laid_out(ir::convolution_input_gradient(image, filters, window, gradient));
  if (is_wanted[1].boolean()) {
    const Value sums = ir::convolution_filter_gradient(image, filters, window, gradient);
    gradients[1] =
        laid_out(window.transposed ? ir::swap_filter_channels(sums, window.groups) : sums);
  }
  if (is_wanted[2].boolean()) {
    Axes others = ir::all_axes(x.rank());
    others.erase(others.begin() + 1);
    const Value sums = ir::reshape(sum(gradient, others), {result->shape[1]});
    gradients[2] = make_tensor(ir::cast(sums, x.dtype()));
  }
  return gradients;
}

/// The ops of one rank also take an input without a batch axis.
Lowering of_rank(int64_t axes, bool transposed) {
  return [=](const Call& call) {
    const Tensor& x = call.self();
    require(call["weight"].tensor().rank() == axes + 2, "the weight is not of rank {}", axes + 2);
    if (x.rank() != axes + 1) return convolve(call, x, transposed);
    return select(convolve(call, unsqueeze(x, 0), transposed), 0, 0);
  };
}

}  // namespace

void define_convolutions(Table& table) {
  table.begin_heading("Convolutions");
  for (const int64_t axes : {1, 2, 3}) {
    table.define(fmt::format("conv{0}d conv{0}d.padding", axes), of_rank(axes, false))
        .autocast(Autocast::ToHalf);
    table
        .define(fmt::format("conv_transpose{}d{}", axes, axes > 1 ? ".input" : ""),
                of_rank(axes, true))
        .autocast(Autocast::ToHalf);
  }
  const Lowering of_any_rank = [](const Call& call) {
    return convolve(call, call.self(), call.flag("transposed"));
  };
  table.define("convolution _convolution_mode", of_any_rank);
  table.define("_convolution _convolution.deprecated", of_any_rank).autocast(Autocast::ToHalf);
  table.define("convolution_backward", convolution_backward);
}

}  // namespace braid::ops
