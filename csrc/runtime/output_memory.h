#pragma once

#include <c10/core/Storage.h>

namespace braid::runtime {

/// Resizable, 64-byte aligned memory for a result. A large block comes from a small pool of those
/// freed lately if it can, which spares the call its page faults.
c10::Storage allocate_output(size_t bytes);

}  // namespace braid::runtime
