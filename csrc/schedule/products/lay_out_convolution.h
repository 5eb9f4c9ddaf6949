#pragma once

#include "schedule/products/product_builder.h"

namespace braid::schedule {

/// An ir::Convolution that is not transposed.
struct Convolving {
  ir::Value x;
  ir::Value w;
  ir::Value bias;  ///< may be null
  ir::Window window;
  ir::Shape result;
};

/// The convolution as a Product over windows on a padded channels-last image, with Winograd tiles
/// of up to the given side.
ir::Value lay_out_convolution(const ProductBuilder& builder, const Convolving& convolving,
                              int64_t largest_tile);

}  // namespace braid::schedule
