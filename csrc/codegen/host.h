#pragma once

#include <string>

#include "schedule/target.h"

namespace braid::codegen {

/// The widest target that the CPU runs, or the one that TORCH_BRAID_TARGET names. A width that the
/// CPU lacks runs as LLVM legalises it. An unknown name throws std::invalid_argument.
const schedule::Target& host_target();

/// Whether host_target()'s vectors fit the CPU's registers.
bool host_target_is_native();

/// LLVM's name for the CPU, such as "znver3".
std::string host_cpu_name();

}  // namespace braid::codegen
