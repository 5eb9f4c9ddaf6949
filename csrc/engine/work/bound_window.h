#pragma once

#include <vector>

#include "engine/work/work.h"

namespace braid::engine {

/// A window's sizes and strides in one call. Positions leave out its offset.
class BoundWindow {
 public:
  void bind(const ir::Geometry& window, const CallLayout& call);

  int64_t elements() const;
  int64_t position_of(int64_t element) const;
  /// The positions of some consecutive elements.
  void list_positions(Range elements, int64_t* positions) const;

 private:
  struct Axis {
    int64_t size;
    int64_t stride;
  };

  std::vector<Axis> axes_;
};

}  // namespace braid::engine
