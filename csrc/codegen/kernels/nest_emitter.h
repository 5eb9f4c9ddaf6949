#pragma once

#include <string>
#include <vector>

#include "codegen/jit.h"
#include "schedule/nest.h"

namespace braid::codegen {

/// Where each number lies among the 64-bit words of a nest's parameters.
struct ParameterLayout {
  const schedule::Nest& nest;

  size_t stride(size_t access, size_t loop) const { return access * nest.loops.size() + loop; }
  size_t kept_bytes() const { return stride(nest.accesses.size(), 0); }
  /// The literals follow in the order of their expressions.
  size_t first_literal() const { return kept_bytes() + 1; }
};

/// Whether the kernel knows the stride, and does not take it as an argument.
bool is_stride_baked(const schedule::Nest& nest, const schedule::Access& access, int64_t loop);

/// Adds a NestFunction to the module. The literals marked in `baked` become constants.
void emit_nest(llvm::Module& module, const std::string& name, const schedule::Nest& nest,
               const std::vector<bool>& baked);

}  // namespace braid::codegen
