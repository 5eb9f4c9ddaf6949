#pragma once

#include "schedule/nest.h"

namespace braid::schedule {

/// Where a value lies: a window on a buffer.
struct Place {
  BufferId buffer;
  ir::Geometry geometry;

  Access access() const { return {buffer, geometry.strides, geometry.offset}; }
};

}  // namespace braid::schedule
