#pragma once

#include <functional>

#include "schedule/products/convolving.h"

namespace braid::schedule {

/// Whether it has too few channels to fill a vector, as an image filter has.
bool is_thin(const Convolving& c, int64_t lanes);

/// The convolution as a Product over windows on a padded channels-last image. `is_averaged` says
/// whether the less accurate of Winograd's tiles may be used, and is asked only if that is faster.
/// Without it, Winograd is not used.
ir::Value lay_out_convolution(const ProductBuilder& builder, const Convolving& convolving,
                              const std::function<bool()>& is_averaged);

}  // namespace braid::schedule
