#include "engine/work/bound_window.h"

#include <algorithm>

namespace braid::engine {

void BoundWindow::bind(const ir::Geometry& window, const CallLayout& call) {
  axes_.resize(window.rank());
  for (int64_t d = 0; d < window.rank(); ++d)
    axes_[d] = {call[window.sizes[d]], call[window.strides[d]]};
}

int64_t BoundWindow::elements() const {
  int64_t count = 1;
  for (const Axis& axis : axes_) count *= axis.size;
  return count;
}

int64_t BoundWindow::position_of(int64_t element) const {
  int64_t position = 0;
  for (auto d = std::ssize(axes_) - 1; d > 0; --d) {
    position += element % axes_[d].size * axes_[d].stride;
    element /= axes_[d].size;
  }
  return axes_.empty() ? 0 : position + element * axes_[0].stride;
}

void BoundWindow::list_positions(Range elements, int64_t* positions) const {
  const auto [length, stride] = axes_.empty() ? Axis{1, 0} : axes_.back();
  while (elements.size() > 0) {
    const int64_t count = std::min(length - elements.begin % length, elements.size());
    const int64_t first = position_of(elements.begin);
    for (int64_t i = 0; i < count; ++i) *positions++ = first + i * stride;
    elements.begin += count;
  }
}

}  // namespace braid::engine
