#pragma once

#include "schedule/products/convolving.h"

namespace braid::schedule {

/// Whether the filter is larger than the result, as in the gradient of another convolution's
/// filter. Only then may its sizes be symbolic.
bool is_long(const Convolving& c);

/// Such a convolution as a Product whose depth runs along the lines of the filter.
ir::Value lay_out_long_convolution(const ProductBuilder& builder, const Convolving& c);

}  // namespace braid::schedule
