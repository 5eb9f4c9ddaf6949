#pragma once

#include <torch/csrc/jit/api/module.h>

#include "fuser/settings.h"

// Telling the user that Braid runs no kernel, which would otherwise only show as a lack of speed.
namespace braid::fuser {

/// For a graph that has run none. Empty if it has no work for one.
BRAID_API std::string why_no_kernel(Graph& fused, const Settings& settings);

/// `subject` is what runs none, such as "call".
BRAID_API void warn_of_no_kernel(std::string_view subject, std::string_view reason);

/// Warns if fusing left tensor work and formed no group, unless the settings asked for none.
void warn_if_nothing_fused(Graph& fused, const Settings& settings);

/// Likewise, if no method has a group.
void warn_if_nothing_fused(const torch::jit::Module& fused, const Settings& settings);

}  // namespace braid::fuser
