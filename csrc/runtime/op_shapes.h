#pragma once

#include "ir/shape.h"

namespace braid::ops {
class Argument;
struct Call;
}  // namespace braid::ops

namespace braid::runtime {

/// The shapes by which a user knows an op. Either is empty if there is no such tensor.
template <typename Shape>
struct OpShapes {
  Shape input;   ///< of the first operand of the highest rank, which passes over a bias
  Shape result;  ///< of the first
};

OpShapes<ir::Shape> shapes_of(const ops::Call& call, const ops::Argument& result);

}  // namespace braid::runtime
