#pragma once

#include "schedule/products/convolving.h"

namespace braid::schedule {

/// Whether each lane of the result needs only the same vector of the input. A panel for each group
/// would leave most lanes empty.
bool is_depthwise(const Convolving& c, int64_t lanes);

/// Such a convolution as a Product of the Depthwise form.
ir::Value convolve_depthwise(const ProductBuilder& builder, const Convolving& c);

}  // namespace braid::schedule
