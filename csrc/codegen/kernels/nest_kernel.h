#pragma once

#include <cstddef>
#include <span>

#include "codegen/jit.h"
#include "ir/sizes/binding.h"
#include "schedule/nest.h"

// The code for a nest knows its expressions, which strides are 0 or 1, and the few literals that
// make for much better code, such as a divisor. Extents, other strides and other literals are
// arguments. So layers, tensors and sequence lengths share kernels.

namespace braid::codegen {

/// Runs a box of the nest's iterations, and returns ir::Fault bits. `box` holds each access's
/// address at the box's corner (the position itself, if it has no buffer), then each loop's extent.
using NestFunction = uint32_t (*)(const int64_t* box, const int64_t* parameters,
                                  std::byte* scratch);

/// The nest must be vectorised, and outlive the source.
Source nest_kernel(const schedule::Nest& nest);

size_t nest_parameter_count(const schedule::Nest& nest);
/// Writes each access's strides, the size of a kept row, then the bits of the literals.
void nest_parameters(const schedule::Nest& nest, const ir::Binding& sizes,
                     std::span<int64_t> parameters);

int64_t nest_scratch_bytes(const schedule::Nest& nest, const ir::Binding& sizes);

}  // namespace braid::codegen
