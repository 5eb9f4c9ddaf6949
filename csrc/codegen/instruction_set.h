#pragma once

#include <string>

namespace braid::codegen {

/// The instructions that generated code may use: the host's, capped by host_target().
struct InstructionSet {
  std::string cpu;       ///< LLVM's name for a CPU that has them
  std::string features;  ///< LLVM's list of additions to that CPU, and removals from it
  bool has_fma;
  bool converts_float16;
  bool has_bfloat16_dot = false;
  bool masks_narrow_lanes = false;  ///< has masked moves of one- and two-byte elements
};

const InstructionSet& instruction_set();

}  // namespace braid::codegen
