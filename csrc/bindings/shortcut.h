#pragma once

#include <pybind11/pybind11.h>

namespace braid {

/// Adds what torch_braid.shortcut needs to give fused functions and modules a native `__call__`.
void bind_shortcut(pybind11::module_& module);

}  // namespace braid
