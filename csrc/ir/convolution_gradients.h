#pragma once

#include "ir/graph.h"

// The gradients of `convolution(x, w, window, ...)`, given the gradient of its result. Both are
// convolutions themselves, so they can be differentiated again.

namespace braid::ir {

/// Has x's shape, and does not read x.
Value convolution_input_gradient(Value x, Value w, const Window& window, Value gradient);

/// Has w's shape and the gradient's dtype, and does not read w. The batch is summed as channels
/// are, and the gradient slides over x as a filter does. That filter's sizes may be symbolic.
Value convolution_filter_gradient(Value x, Value w, const Window& window, Value gradient);

/// Filters [a, b / groups, taps...] as [b, a / groups, taps...].
Value swap_filter_channels(Value w, int64_t groups);

}  // namespace braid::ir
