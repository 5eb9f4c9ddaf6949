#include "ops/reduction.h"

#include <algorithm>

namespace braid::ops {

Reduction::Reduction(const Call& call) {
  const Tensor& x = call.self();
  const Axes named = wrap_axes(call.optional("dim").integers(), x.rank());
  const bool keeps_axes = call.flag("keepdim");
  for (const int64_t axis : ir::all_axes(x.rank())) {
    const bool is_reduced = named.empty() || std::ranges::count(named, axis) > 0;
    if (is_reduced) {
      axes_.push_back(axis);
      extent_ *= x.sizes()[axis];
    }
    if (!is_reduced || keeps_axes) result_shape_.push_back(is_reduced ? 1 : x.sizes()[axis]);
  }
}

Tensor Reduction::result(Value value, DType type) const {
  return make_tensor(ir::reshape(ir::cast(value, type), result_shape_));
}

}  // namespace braid::ops
