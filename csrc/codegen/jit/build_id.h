#pragma once

#include <string>

namespace braid::codegen {

/// The linker's hash of the library or program that holds this code, LLVM included. Empty if it was
/// linked without one.
std::string build_id();

}  // namespace braid::codegen
