#pragma once

#include <optional>

#include "fuser/settings.h"

namespace braid::fuser {

/// Sets how TorchScript's executor fuses the graphs that it optimises from now on; with nothing,
/// it stops. Returns the settings that held before.
BRAID_API std::optional<Settings> set_executor_pass(std::optional<Settings> settings);

BRAID_API std::optional<Settings> executor_pass();

}  // namespace braid::fuser
