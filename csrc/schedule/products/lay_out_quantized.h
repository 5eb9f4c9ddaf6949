#pragma once

// Products whose weights come from a Dequantize. If the other factor does too, or the weights allow
// it to be rounded, they multiply integers. The scales are then ordinary IR after the Product,
// which becomes its epilogue.

#include "schedule/products/lay_out_convolution.h"
#include "schedule/products/product_builder.h"

namespace braid::schedule {

// Both give null if the product is best done in float32, on weights that are converted ahead.
ir::Value lay_out_quantized_matmul(const ProductBuilder& builder, ir::Value a, ir::Value b,
                                   ir::Value bias);
ir::Value lay_out_quantized_convolution(const ProductBuilder& builder, const Convolving& c);

}  // namespace braid::schedule
