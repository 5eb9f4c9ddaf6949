#pragma once

#include "ir/graph.h"

// A formula is differentiated through its primitives, unless it says otherwise with one of these.
// It must where eager's gradient at a kink, a tie or a zero is not what the primitives give. Where
// no gradient is needed they return `value` itself, so they cost inference nothing.

namespace braid::ir {

/// A value with respect to which gradients are taken.
Value variable(Value value);

Value without_gradient(Value value);

/// The pullback's results may be broadcasts of the inputs' shapes. It may run long after this call,
/// so it must capture by value.
Value with_gradient(Value value, std::vector<Value> inputs, Pullback pullback);
/// For a function of one input, whose derivative does not need the result.
Value with_gradient(Value value, Value input, std::function<Value(Value gradient)> pullback);

/// `twin` has the same shape and the same numbers, and is not computed.
Value with_gradient_of(Value value, Value twin);

/// To autograd, an input whose gradient is zero is not the same as one that is unused.
Value with_zero_gradient(Value value, std::vector<Value> inputs);

/// For a gradient whose formula, differentiated again, would be wrong at some points.
Value first_order_only(Value gradient, std::vector<Value> inputs);

}  // namespace braid::ir
