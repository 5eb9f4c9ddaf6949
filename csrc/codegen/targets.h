#pragma once

#include <span>
#include <string_view>

#include "schedule/target.h"

namespace braid::codegen {

/// A set of CPU features that has a name, and the vectors that they give.
struct NamedTarget {
  std::string_view name;
  std::string_view extends;  ///< the target whose features it also has, if any
  std::string_view adds;     ///< LLVM's names for its other features
  int64_t vector_bytes;
  int64_t vector_registers;
  /// The x86 CPU that LLVM compiles for. Without one, it may use all that the host has.
  std::string_view llvm_cpu;

  schedule::Features features() const;
};

/// Each comes before the one that it extends.
std::span<const NamedTarget> named_targets();

/// Reads a name, and any features that follow it after plus signs, as in "avx2+avxvnni". The caches
/// are left for the caller to fill in. Throws std::invalid_argument.
schedule::Target parse_target(std::string_view text);

/// The name of the widest target that such a CPU runs, followed by those of its other features that
/// a way to multiply needs.
std::string best_target_name(const schedule::Features& of_cpu);

}  // namespace braid::codegen
