#pragma once

#include <array>
#include <optional>

#include "engine/work/work.h"

namespace braid::engine {

/// An epilogue so simple that the micro-kernel does it in registers, where its stores overlap the
/// arithmetic: at most a residual, a lower bound and an upper bound, in that order.
struct RegisterEpilogue {
  static std::optional<RegisterEpilogue> match(const schedule::Product& product,
                                               const schedule::Schedule& schedule);

  Address destination;
  ir::Geometry rows;  ///< of the destination
  std::optional<Address> residual;
  int64_t residual_stride = 0;
  alignas(double) std::array<std::byte, 2 * sizeof(double)> bounds{};
};

}  // namespace braid::engine
