#pragma once

#include <string>

#include "schedule/target.h"

namespace braid::codegen {

/// The instructions that generated code may use: the host's, capped by host_target().
struct InstructionSet {
  std::string cpu;            ///< LLVM's name for a CPU that has them
  std::string features;       ///< LLVM's list of additions to that CPU, and removals from it
  schedule::Features native;  ///< those of the target's features that the host has
  bool has_fma;
  bool converts_float16;
  bool masks_narrow_lanes;  ///< has masked moves of one- and two-byte elements
};

const InstructionSet& instruction_set();

}  // namespace braid::codegen
