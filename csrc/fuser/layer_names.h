#pragma once

#include <braid/braid.h>

#include "fuser/graphs.h"

// A node's scope names the submodule that made it, as torch's tracer spells that. Copies of a node
// keep its scope, and a new node takes its graph's current one.
namespace braid::fuser {

/// The scope of the submodule with a path such as "encoder.layers.0". The model's own is empty.
BRAID_API torch::jit::ScopePtr scope_for(const std::string& layer);

/// The scope for the body of a call in `graph`: its submodule's, or else the current one.
torch::jit::ScopePtr scope_for_call(Graph& graph, at::ArrayRef<Value*> arguments);

/// The submodule's path. Empty for the model itself, and for a node of unknown origin.
BRAID_API std::string layer_of(const torch::jit::ScopePtr& scope);

}  // namespace braid::fuser
