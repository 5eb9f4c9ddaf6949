#include "ir/convolution_gradients.h"

#include "ir/build.h"

namespace braid::ir {
namespace {

Shape with_spatial_sizes(Shape leading, const Shape& shape) {
  leading.insert(leading.end(), shape.begin() + 2, shape.end());
  return leading;
}

/// The gradient of the filters that made `result` of `image`, by a window that is not transposed.
Value correlate(Value image, Value result, const Window& window, const Shape& filter) {
  const Size batch = simpler_of(image->shape[0], result->shape[0]);
  const Size& in = filter[1];
  const Size& out = filter[0];
  const Value grouped =
      reshape(image, with_spatial_sizes({batch, window.groups, in}, image->shape));
  const Value by_channel = reshape(transpose(grouped, 0, 2),
                                   with_spatial_sizes({in, window.groups * batch}, image->shape));
  const Value sliding =
      transpose(reshape(result, with_spatial_sizes({batch, out}, result->shape)), 0, 1);
  const Window turned{.stride = window.dilation,
                      .padding = window.padding,
                      .dilation = window.stride,
                      .groups = window.groups};
  // `convolution` would tie the plan to the sizes of the sliding operand.
  const Value sums =
      image->graph->add(Convolution{turned}, image->dtype, with_spatial_sizes({in, out}, filter),
                        {by_channel, sliding});
  return transpose(sums, 0, 1);
}

}  // namespace

Value convolution_input_gradient(Value x, Value w, const Window& window, Value gradient) {
  Window reverse = window;
  reverse.transposed = !window.transposed;
  const Value result = convolution(gradient, swap_filter_channels(w, window.groups), reverse,
                                   with_spatial_sizes({}, x->shape));
  return reshape(result, x->shape);
}

Value convolution_filter_gradient(Value x, Value w, const Window& window, Value gradient) {
  const Shape filter = as_sizes(fixed(w->shape));
  if (guard_empty(x->shape) || guard_empty(gradient->shape))
    return full(*x->graph, int64_t{0}, gradient->dtype, filter);
  x = cast(x, gradient->dtype);
  if (!window.transposed) return correlate(x, gradient, window, filter);
  const Shape swapped =
      with_spatial_sizes({filter[1] * window.groups, filter[0] / window.groups}, filter);
  return swap_filter_channels(correlate(gradient, x, window, swapped), window.groups);
}

Value swap_filter_channels(Value w, int64_t groups) {
  const Shape shape = as_sizes(fixed(w->shape));
  const Size a = shape[0] / groups;
  const Value swapped =
      transpose(reshape(w, with_spatial_sizes({groups, a, shape[1]}, shape)), 1, 2);
  return reshape(swapped, with_spatial_sizes({groups * shape[1], a}, shape));
}

}  // namespace braid::ir
