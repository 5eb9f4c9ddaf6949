#pragma once

#include <memory>
#include <string_view>

#include "codegen/jit.h"

namespace braid::codegen {

/// Links an object file from Compiler into pages of its own. It may call the C library, and has no
/// writable data. Nothing is registered with the process, so freeing the pages is all the clean-up.
std::shared_ptr<const MachineCode> load(std::string_view object_file);

}  // namespace braid::codegen
