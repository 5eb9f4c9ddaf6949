#pragma once

#include "schedule/nest.h"
#include "schedule/target.h"

namespace braid::schedule {

/// Chooses the costly values, such as softmax's exponentials, that one pass over a row saves in
/// scratch so that later passes need not compute them again.
void keep_rows(Nest& nest, const Target& target);

}  // namespace braid::schedule
