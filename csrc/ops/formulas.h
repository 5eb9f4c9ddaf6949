#pragma once

#include <limits>

#include "ops/tensor.h"

// Formulas that several families share. Floating values are float32 or float64, and a reduction
// keeps its axes with size 1.

namespace braid::ops {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Makes a half float32, and leaves anything else, an absent value included.
inline Value widened(Value x) { return x ? ir::cast(x, ir::compute_type(x->dtype)) : x; }

/// How many elements a reduction over `axes` folds into each result.
Size extent(Value x, const Axes& axes);

Value sum(Value x, const Axes& axes);
Value mean(Value x, const Axes& axes);

/// The square root, whose gradient is 0 at 0, as that of a length is.
Value root_of_squares(Value x);

/// The norm of any `order`, zero, negative and infinite ones included.
Value vector_norm(Value x, const Axes& axes, double order);

/// Op::Min or Op::Max along `axis`, and the first place that holds it. NaN beats every number.
struct Extreme {
  Value value;
  Value index;
};
Extreme find_extreme(ir::Op op, Value x, int64_t axis);

Value softmax(Value x, int64_t axis);
/// Gives zeros, not NaN, for a row that is all -inf.
Value safe_softmax(Value x, int64_t axis);
Value log_softmax(Value x, int64_t axis);

/// `value` is (x - mean) * inverse_deviation, the latter being 1 / sqrt(variance + eps).
struct Normalized {
  Value value;
  Value mean;
  Value inverse_deviation;
};
Normalized normalize(Value x, const Axes& axes, ir::Term eps);

/// x * weight + bias, either of which may be absent.
Value affine(Value x, Value weight, Value bias);

/// An x that equals a bound has a gradient.
Value clamp(Value x, ir::Term least, ir::Term greatest);
/// The same, except that such an x has none, as in an activation.
Value saturate(Value x, ir::Term least, ir::Term greatest);
Value relu(Value x);
/// log(1 + exp(x))
Value softplus(Value x);
Value gelu(Value x);
Value gelu_tanh(Value x);

enum class Repeated : uint8_t { Whole, EachElement };
Value repeat_along(Value x, int64_t axis, Size times, Repeated what);

}  // namespace braid::ops
