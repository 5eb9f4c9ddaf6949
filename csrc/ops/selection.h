#pragma once

#include "ops/call.h"

// What the ops share whose result has an extent that depends on data.

namespace braid::ops {

/// The argument in which such an op is given its Measure.
inline constexpr std::string_view kExtent = "extent";

/// The op can be compiled once its Measure has been taken.
class UnknownExtent : public Unsupported {
 public:
  UnknownExtent() : Unsupported("the shape of its result depends on the data") {}
};

/// Throws UnknownExtent if the call was not given it.
Size measured_extent(const Call& call);

/// The flat positions of a mask's true elements, of which there are `count`.
Value places_of(Value mask, const Size& count);

/// Flat positions in a tensor of that shape, as a coordinate for each axis.
std::vector<Value> unravel(Value places, const Shape& shape);

/// `x[indices]` with no mask among the indices.
struct WithoutMasks {
  WithoutMasks(const Call& call, const Tensor& x, const std::vector<Tensor>& tensors);

  Tensor table;  ///< a view of x
  std::vector<Tensor> indices;
};

inline bool is_mask(const Tensor& index) { return index && index.dtype() == DType::Bool; }

}  // namespace braid::ops
