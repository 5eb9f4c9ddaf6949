#pragma once

#include <functional>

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

/// The convolution as a Product over windows on a padded channels-last image. `is_averaged` says
/// whether the less accurate of Winograd's tiles may be used, and is asked only if that is faster.
ir::Value lay_out_convolution(const ProductBuilder& builder, const Convolving& convolving,
                              const std::function<bool()>& is_averaged);

}  // namespace braid::schedule
