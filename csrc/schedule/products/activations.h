#pragma once

// Quantising a product's left operand as it comes. It is ordinary IR, so it fuses with whatever
// computes that operand. A block that holds a NaN or an infinity gets a scale of NaN.

#include "ir/graph.h"
#include "ir/quantization.h"

namespace braid::schedule {

/// A matrix whose rows are cut into stretches. Element k of a stretch is `scale * values[k] +
/// term`, unless the function that makes it says otherwise.
struct Stretched {
  ir::Value values;  ///< [rows..., depth]
  ir::Value scales;  ///< [rows..., stretches]
  ir::Value terms;
};

/// [rows..., depth] as [rows..., stretches, stretch].
ir::Value in_stretches(ir::Value x, int64_t stretch);

/// The stretch to give an activation of this depth, if the weights leave the choice.
int64_t choose_stretch(int64_t depth);

/// Unsigned bytes that span each stretch's range.
Stretched quantize_by_range(ir::Value x, int64_t stretch);

/// Signed bytes with no offset, for weights that have one. The terms are minus each stretch's sum.
Stretched quantize_by_magnitude(ir::Value x, int64_t stretch);

/// Unsigned bytes with one scale for each image. The zero point is whole, so that padding is exact.
ir::Quantized quantize_images(ir::Value x);

}  // namespace braid::schedule
