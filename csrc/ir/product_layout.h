#pragma once

#include <cstdint>
#include <string_view>

#include "ir/multiply_add.h"

namespace braid::ir {

/// How the two factors of a Product lie, and how a micro-kernel multiplies them.
struct ProductLayout {
  enum class Form : uint8_t {
    Outer,  ///< a[batch..., rows..., groups, depth...], b[batch..., groups, panels, depth, width]
    Dot,    ///< the same a, and b[batch..., groups, n, depth]; a panel is `width` of the n rows
    Depthwise,  ///< a[rows..., 1, depth..., n], b[1, panels, depth, members * width]
  };

  Form form;
  const MultiplyAdd* multiply_add;
  int64_t batch_rank;
  int64_t row_rank;
  int64_t width;              ///< the columns of one panel of b
  int64_t winograd_tile = 0;  ///< the side of an output tile; 0 for the direct sum
  int64_t members = 1;        ///< Depthwise: so many neighbouring channels are a group, and mix
  /// Outer: each panel lies as slivers of so many columns, and the slivers take the place of the
  /// panels in b's shape. So one packing serves targets of every width.
  int64_t sliver = width;
  /// Outer: unless it is 0, each stretch of so much depth has factors of its own. The result is
  /// then float32, and is the sum over the stretches s of
  ///
  ///     b_scales[s, j] * (a_scales[i, s] * (a b)[i, j] + a_terms[i, s] * b_terms[s, j])
  ///
  /// The last product makes up for the zero points of one factor.
  int64_t stretch = 0;
  /// Outer: b is [batch..., groups, 1, depth, n], and each panel is a run of its columns.
  bool reads_b_in_place = false;
  /// Such a b is [batch..., groups, 1, n, depth] instead, so each task must pack its part.
  bool is_b_transposed = false;

  DType result_type() const { return stretch != 0 ? DType::Float32 : multiply_add->sum; }
};

constexpr std::string_view name_of(ProductLayout::Form form) {
  switch (form) {
    case ProductLayout::Form::Outer: return "outer";
    case ProductLayout::Form::Dot: return "dot";
    case ProductLayout::Form::Depthwise: return "depthwise";
  }
  return {};
}

}  // namespace braid::ir
