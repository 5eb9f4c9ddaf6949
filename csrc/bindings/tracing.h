#pragma once

#include <pybind11/pybind11.h>

namespace braid::fuser {

/// Adds what torch_braid.tracing needs beyond torch's own bindings of graphs and the tracer.
void bind_tracing(pybind11::module_& module);

}  // namespace braid::fuser
