#pragma once

#include "schedule/schedule.h"

namespace braid::schedule {

/// Makes the only reader of a product its epilogue, and joins product, softmax and product into
/// one chain. The buffers in between become tiles.
void fuse_products(Schedule& schedule);

}  // namespace braid::schedule
