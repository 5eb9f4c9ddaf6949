#pragma once

#include <functional>
#include <span>
#include <vector>

#include "fuser/class_code.h"
#include "fuser/settings.h"

// Fusing makes new functions and classes, since every instance of a scripted class runs the same
// functions. A module's live in a compilation unit of their own: Python's never frees anything.
namespace braid::fuser {

using torch::jit::Module;
using torch::jit::StrongFunctionPtr;

/// A method or hook, with a graph that is free to change.
struct Method {
  enum class Role : uint8_t { Method, Hook, PreHook };
  Role role;
  c10::FunctionSchema schema;
  GraphPtr graph;
};

/// The methods and hooks of a module, with the very graphs that they run.
std::vector<Method> methods_of(const Module& module);

/// A module of a new class without methods. It has each attribute of `source` that `value_for`
/// gives a value. `unit` comes from `make_keeper`.
Module copy_attributes(const Module& source, const UnitPtr& unit,
                       const std::function<std::optional<IValue>(const std::string&)>& value_for);

/// Adds a method that was written for another class to a module that was made here. It runs exactly
/// its graph, from the first call.
void add_method(Module& module, const Method& method);

/// A module with the same attributes, and only this method.
BRAID_API Module with_method(const Module& module, const Method& method);

/// The copy lives as long as the original, as graphs that call a function do not keep it alive.
BRAID_API StrongFunctionPtr fused_function(const StrongFunctionPtr& original,
                                           const Settings& settings);

/// Shares the attributes of `module`.
Module fused_module(const Module& module, const Settings& settings);

/// A module like `module` with another submodule at `path`. The modules on the way get new classes,
/// whose methods call the new one.
BRAID_API Module with_submodule(const Module& module, std::span<const std::string> path,
                                const Module& replacement);

/// A module in eval mode with these submodules, and no methods yet.
BRAID_API Module module_holding(const std::string& name,
                                const std::map<std::string, Module>& submodules);

/// A module with no attributes whose `forward` is the graph. Without a schema, the graph's input
/// names and types make one.
BRAID_API Module module_around(Graph& graph, const std::string& name,
                               std::optional<c10::FunctionSchema> schema = std::nullopt);
BRAID_API Module module_around(const StrongFunctionPtr& function);

}  // namespace braid::fuser
