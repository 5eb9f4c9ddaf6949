#pragma once

// The forms in which a weight is stored, and how one is rounded to each.

#include <ATen/core/Tensor.h>

#include "fuser/graphs.h"

namespace braid::fuser {

/// The operands of braid::dequantize, or of braid::dequantize_packed.
struct StoredWeight {
  at::Tensor values;
  at::Tensor scales;
  at::Tensor zero_points;  ///< undefined if all are 0
  bool is_packed = false;
  bool has_small_pairs = false;  ///< as ir::Dequantize describes them

  /// Adds the node that gives the weight in float32.
  Value* insert(Graph& graph, bool lowers_products) const;
};

StoredWeight as_bfloat16(const at::Tensor& weight);

/// Signed bytes in small pairs, with a scale for each index along `axis`. If the means of the
/// inputs that meet each weight are given, the rounding errors of each index cancel on those.
StoredWeight as_bytes(const at::Tensor& weight, int64_t axis, const at::Tensor& means = {});

/// Whether a matrix is worth holding in nibbles, and its rows divide into groups.
bool suits_nibbles(const at::Tensor& matrix);
/// Packed, with a scale and a zero point for each group within a row.
StoredWeight as_nibbles(const at::Tensor& matrix);

/// A matrix of signed bytes as kernels read it, unless that would take much padding.
StoredWeight packed(StoredWeight matrix);

/// The first rows of a packed matrix, with one element to a byte.
at::Tensor unpacked(const at::Tensor& packed, int64_t rows);

}  // namespace braid::fuser
