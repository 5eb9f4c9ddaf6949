#pragma once

#include <string>

#include "schedule/target.h"

namespace braid::codegen {

/// The best target that the CPU runs, or the one that TORCH_BRAID_TARGET names. What the CPU lacks
/// of it is spelt out in other instructions. An unknown name throws std::invalid_argument.
const schedule::Target& host_target();

/// Whether the CPU has all of host_target()'s features.
bool host_target_is_native();

/// LLVM's name for the CPU, such as "znver3".
std::string host_cpu_name();

}  // namespace braid::codegen
