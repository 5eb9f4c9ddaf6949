#pragma once

#include <string>
#include <vector>

#include "codegen/jit.h"
#include "schedule/nest.h"

namespace braid::codegen {

/// Whether the kernel knows the stride, and does not take it as an argument.
bool is_stride_baked(const schedule::Nest& nest, const schedule::Access& access, int64_t loop);

/// Adds a NestFunction to the module. The literals marked in `baked` become constants.
void emit_nest(llvm::Module& module, const std::string& name, const schedule::Nest& nest,
               const std::vector<bool>& baked);

}  // namespace braid::codegen
