#pragma once

#include "schedule/rewrite/rewriter.h"
#include "schedule/schedule.h"

namespace braid::schedule {

inline ir::Shape joined(ir::Shape front, const ir::Shape& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

inline ir::Shape first_axes(ir::Value value, int64_t count) {
  return {value->shape.begin(), value->shape.begin() + count};
}

/// b[..., k, n] as [..., panels, k, width], with zeros after the last column.
ir::Value panels_of(ir::Value b, int64_t width);

/// A copy of panels with each even k beside the next, as the bfloat16 dot instruction reads them.
ir::Value packed_in_pairs(ir::Value panels);

/// Adds the Products that take the place of one MatMul or Convolution. Only they stand for the
/// source op: packing and padding stand for nothing, and so count as part of the kernel that they
/// serve.
class ProductBuilder {
 public:
  ProductBuilder(Rewriter& rewriter, ir::Value old, const Config& config);

  const Config& config() const { return config_; }
  int64_t lanes() const { return config_.target.lanes(old_->dtype); }
  /// The width that wastes least on padding and on loads.
  int64_t panel_width(int64_t columns) const;
  /// `a` before it was widened, if the bfloat16 dot instruction can multiply that by `b`; otherwise
  /// null. A row of `a` is contiguous for `run` elements at a time.
  ir::Value for_bfloat16_dot(ir::Value a, ir::Value b, int64_t run) const;

  /// `bias` and `transformed` may be null.
  ir::Value product(const ir::Product& layout, ir::Shape shape, ir::Value a, ir::Value b,
                    ir::Value bias, ir::Value transformed = {}) const;

  /// Builds other nodes that stand for the source op.
  template <typename Build>
  ir::Value as_the_op(Build build) const {
    rewriter_.stand_for({old_});
    const ir::Value result = build();
    rewriter_.stand_for({});
    return result;
  }

 private:
  Rewriter& rewriter_;
  ir::Value old_;
  const Config& config_;
};

}  // namespace braid::schedule
