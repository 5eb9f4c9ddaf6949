#pragma once

// Numbers that are held in few bits, and the way to and from float32.

#include "ir/graph.h"

namespace braid::ir {

/// Packed weights lie as every integer micro-kernel reads them, so they are never copied:
///
///     [slivers, depth / 4, kSliver, 4] bytes
///
/// A sliver is so many rows of the weight, which are columns of the product. With nibbles there are
/// depth / 8 steps, and byte t of a step holds its terms t and, in the upper half, t + 4.
inline constexpr int64_t kSliver = 16;
inline constexpr int64_t kBytesInALane = 4;
/// Zeros follow the last row up to a multiple of this, which is the widest panel of any target.
inline constexpr int64_t kPackedRows = 64;

/// Even the largest bytes cannot overflow an int32 in so many terms.
inline constexpr int64_t kLongestExactSum = INT32_MAX / (255 * 128);

/// `shape` is that of the result. `zero_points` may be null.
Value dequantize(Dequantize kind, const Shape& shape, Value values, Value scales,
                 Value zero_points);

/// Float32 as the nearest uint8 or int8.
Value quantize(Value x, DType dtype);

/// Each element of `blocks`, repeated over its block of `shape`.
Value spread(Value blocks, const Shape& shape);

/// A Dequantize's operands, or a view of them, with one element for each of the result's.
struct Quantized {
  Value values;
  Value scales;
  Value zero_points;  ///< null if all are 0
  Value source;       ///< the Dequantize

  const Dequantize& kind() const { return *source->as<Dequantize>(); }
  /// The same numbers as the Dequantize gives, by plain arithmetic.
  Value formula() const;
};

/// Of a Dequantize, seen through any views. If it lowers products, casts among floats count as
/// none.
std::optional<Quantized> as_quantized(Value value);

}  // namespace braid::ir
