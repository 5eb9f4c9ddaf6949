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

/// Of a panel, if the columns fill it.
int64_t fastest_width(const Target& target, ir::DType dtype);

/// b[..., k, n] as [..., panels, k, width], with zeros after the last column.
ir::Value panels_of(ir::Value b, int64_t width);

/// A copy of such panels, as `way` reads them: the terms that share a lane lie side by side.
ir::Value packed(ir::Value panels, const ir::MultiplyAdd& way);

/// A way to multiply, and the two factors in the dtypes that it takes.
struct Factors {
  const ir::MultiplyAdd* way;
  ir::Value a;
  ir::Value b;
};

/// The operands of an ir::Product, by role. Only a and b are required.
struct ProductOperands {
  ir::Value a;
  ir::Value b;
  ir::Value bias;  ///< one number for each column of the result
  ir::Value winograd_b;
  ir::Value a_scales;
  ir::Value a_terms;
  ir::Value b_scales;
  ir::Value b_terms;
};

/// Adds the Products that take the place of one MatMul or Convolution. Only they stand for the
/// source op: packing and padding stand for nothing, and so count as part of the kernel that they
/// serve.
class ProductBuilder {
 public:
  ProductBuilder(Rewriter& rewriter, ir::Value old, const Config& config);

  /// A builder whose b has small pairs along the depth, if `are_small`.
  ProductBuilder with_small_pairs(bool are_small) const {
    ProductBuilder builder = *this;
    builder.has_small_pairs_ = are_small;
    return builder;
  }

  const Config& config() const { return config_; }
  int64_t lanes() const { return config_.target.lanes(old_->dtype); }
  int64_t fastest_width() const { return schedule::fastest_width(config_.target, old_->dtype); }
  /// The width that wastes least on padding and on loads.
  int64_t panel_width(const ir::Size& columns) const;
  /// The fastest way to multiply `a`, as it is or in another dtype that holds its numbers, by one
  /// of `forms_of_b`, which hold equal numbers or are null. The depth comes in contiguous runs of
  /// `run` elements; 1 rules out the ways that need b to be packed.
  Factors choose_factors(ir::Value a, std::initializer_list<ir::Value> forms_of_b,
                         const ir::Size& run) const;

  ir::Value product(const ir::ProductLayout& layout, const ir::Shape& shape,
                    const ProductOperands& operands) const;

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
  bool has_small_pairs_ = false;
};

}  // namespace braid::schedule
