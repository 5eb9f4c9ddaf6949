#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Makes the only reader of a product its epilogue, and chains product, softmax and product into
/// one pipeline. The buffers in between become tiles.
void fuse_products(Schedule& schedule);

}  // namespace braid::schedule
