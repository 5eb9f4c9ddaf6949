#pragma once

#include <pybind11/pybind11.h>

namespace braid {

/// Adds the native parts of torch_braid.accelerating.
void bind_accelerating(pybind11::module_& module);

}  // namespace braid
