#pragma once

#include <functional>
#include <vector>

#include "fuser/settings.h"

// Fused functions and modules live in compilation units of their own. The one that Python shares
// never frees anything, and every instance of a scripted class runs the same functions.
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
/// gives a value.
Module copy_attributes(const Module& source,
                       const std::shared_ptr<torch::jit::CompilationUnit>& unit,
                       const std::function<std::optional<IValue>(const std::string&)>& value_for);

/// Adds a method that was written for another class. It runs exactly its graph, from the first
/// call.
void add_method(Module& module, const Method& method);

StrongFunctionPtr fused_function(torch::jit::Function& function, const Settings& settings);

/// Shares the attributes of `module`.
Module fused_module(const Module& module, const Settings& settings);

/// A module with no attributes whose `forward` is the graph. Without a schema, the graph's input
/// names and types make one.
BRAID_API Module module_around(Graph& graph, const std::string& name,
                               std::optional<c10::FunctionSchema> schema = std::nullopt);

}  // namespace braid::fuser
