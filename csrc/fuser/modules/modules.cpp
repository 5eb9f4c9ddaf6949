#include "fuser/modules/modules.h"

#include <torch/csrc/jit/runtime/graph_executor.h>

#include "fuser/explain/idle_warning.h"
#include "fuser/fuse.h"

namespace braid::fuser {
namespace {

using torch::jit::Function;
using torch::jit::toGraphFunction;

// The default executor profiles the first call, and runs passes that change results (`* 1` goes)
// and compare every weight with every other. The simple one does neither. Making it now, with
// optimisation off, also keeps those passes from the graph that it starts from.
Function* create_function(CompilationUnit& unit, const c10::QualifiedName& name, GraphPtr graph,
                          c10::FunctionSchema schema) {
  auto& function = toGraphFunction(*unit.create_function(name, std::move(graph)));
  function.setSchema(std::move(schema));
  function._set_initial_executor_execution_mode(torch::jit::ExecutorExecutionMode::SIMPLE);
  function._set_ignore_amp(true);  // ATen's own autocast still applies, as in eager
  const torch::jit::GraphOptimizerEnabledGuard optimize(false);
  function.get_executor();
  return &function;
}

void add_properties(const c10::ClassType& source, c10::ClassType& target) {
  const auto counterpart = [&](const Function* function) {
    return function != nullptr ? target.findMethod(function->name()) : nullptr;
  };
  for (const auto& property : const_cast<c10::ClassType&>(source).properties()) {
    target.addProperty(property.name, counterpart(property.getter), counterpart(property.setter));
  }
}

}  // namespace

std::vector<Method> methods_of(const Module& module) {
  std::vector<Method> methods;
  const auto add = [&](Method::Role role, const std::vector<Function*>& functions) {
    for (Function* function : functions) {
      function->ensure_defined();
      c10::FunctionSchema schema = function->getSchema().cloneWithName(function->name(), "");
      methods.push_back({role, std::move(schema), toGraphFunction(*function).graph()});
    }
  };
  add(Method::Role::Method, module.type()->methods());
  add(Method::Role::Hook, module.type()->getForwardHooks());
  add(Method::Role::PreHook, module.type()->getForwardPreHooks());
  return methods;
}

Module copy_attributes(const Module& source, const UnitPtr& unit,
                       const std::function<std::optional<IValue>(const std::string&)>& value_for) {
  const c10::ClassTypePtr type = source.type();
  Module module(*type->name(), unit, /*shouldMangle=*/true);
  for (size_t slot = 0; slot < type->numAttributes(); ++slot) {
    const std::string& name = type->getAttributeName(slot);
    const std::optional<IValue> value = value_for(name);
    if (!value) continue;
    const TypePtr& declared = type->getAttribute(slot);
    // A submodule may have been given a new class.
    const bool fits = !value->isModule() || value->type()->isSubtypeOf(*declared);
    const TypePtr actual = fits ? declared : value->type();
    module.register_attribute(name, actual, *value, type->is_parameter(slot),
                              type->is_buffer(slot));
    kept_by(unit).add(actual, unit.get());
  }
  for (size_t slot = 0; slot < type->numConstants(); ++slot) {
    module.type()->addConstant(type->getConstantName(slot), type->getConstant(slot));
  }
  return module;
}

void add_method(Module& module, const Method& method) {
  const c10::ClassTypePtr type = module.type();
  const TypePtr old_type = method.schema.arguments().at(0).type();
  const auto renew = [&](TypePtr t) { return t == old_type ? TypePtr(type) : t; };
  method.graph->remapTypes(renew);

  const UnitPtr unit = module._ivalue()->compilation_unit();
  kept_by(unit).add(*method.graph, unit.get());
  const c10::QualifiedName name(*type->name(), method.schema.name());
  Function* function = unit->find_function(name);  // a hook may be registered twice
  if (function == nullptr) {
    function =
        create_function(*unit, name, method.graph, method.schema.cloneWithRemappedTypes(renew));
  }
  switch (method.role) {
    case Method::Role::Method: return type->addMethod(function);
    case Method::Role::Hook: return type->addForwardHook(function);
    case Method::Role::PreHook: return type->addForwardPreHook(function);
  }
}

StrongFunctionPtr fused_function(const StrongFunctionPtr& original, const Settings& settings) {
  Function& function = *original.function_;
  function.ensure_defined();
  GraphPtr graph = saveable_fused_copy(*toGraphFunction(function).graph(), settings);
  warn_if_nothing_fused(*graph, settings);
  CompilationUnit& unit = *original.cu_;
  return {original.cu_, create_function(unit, unit.mangle(function.qualname()), std::move(graph),
                                        function.getSchema())};
}

Module fused_module(const Module& module, const Settings& settings) {
  Module fused = copy_attributes(module, make_keeper<CompilationUnit>(),
                                 [&](const std::string& name) { return module.attr(name); });
  for (Method& method : methods_of(module)) {
    method.graph = saveable_fused_copy(*method.graph, settings);
    add_method(fused, method);
  }
  add_properties(*module.type(), *fused.type());
  return fused;
}

Module with_method(const Module& module, const Method& method) {
  Module twin = copy_attributes(module, make_keeper<CompilationUnit>(),
                                [&](const std::string& name) { return module.attr(name); });
  add_method(twin, method);
  return twin;
}

Module with_submodule(const Module& module, std::span<const std::string> path,
                      const Module& replacement) {
  if (path.empty()) return replacement;
  const Module child =
      with_submodule(module.attr(path[0]).toModule(), path.subspan(1), replacement);
  Module parent =
      copy_attributes(module, make_keeper<CompilationUnit>(), [&](const std::string& name) {
        return name == path[0] ? child._ivalue() : module.attr(name);
      });
  // The graphs are not inlined, so they still call the old unit's functions.
  const UnitPtr unit = parent._ivalue()->compilation_unit();
  kept_by(unit).add(module.type(), unit.get());
  for (Method& method : methods_of(module)) {
    method.graph = method.graph->copy();
    method.graph->inputs()[0]->setType(parent.type());
    walk(method.graph->block(), [](Node* node) {
      if (node->kind() != prim::GetAttr || !node->output()->type()->is_module()) return;
      const auto& owner = node->input()->type()->expectRef<c10::ClassType>();
      const std::string& name = node->s(attr::name);
      TORCH_CHECK(owner.hasAttribute(name), "A lowered module has no '", name,
                  "' for its parent to use");
      node->output()->setType(owner.getAttribute(name));
    });
    add_method(parent, method);
  }
  return parent;
}

Module module_holding(const std::string& name, const std::map<std::string, Module>& submodules) {
  Module module(c10::QualifiedName("__torch__", name), make_keeper<CompilationUnit>());
  module.register_attribute("training", c10::BoolType::get(), false);
  for (const auto& [field, submodule] : submodules) module.register_module(field, submodule);
  return module;
}

Module module_around(const StrongFunctionPtr& function) {
  torch::jit::GraphFunction& callee = toGraphFunction(*function.function_);
  Module module = module_around(*callee.graph(), callee.name(), callee.getSchema());
  kept_by(module._ivalue()->compilation_unit()).units.insert(function.cu_);
  return module;
}

Module module_around(Graph& graph, const std::string& name,
                     std::optional<c10::FunctionSchema> schema) {
  Module module = module_holding(name, {});
  const GraphPtr forward = graph.copy();
  if (!schema) schema = torch::jit::GraphFunction("forward", forward, nullptr).getSchema();
  forward->insertInput(0, "self")->setType(module.type());
  std::vector<c10::Argument> arguments = schema->arguments();
  arguments.insert(arguments.begin(), c10::Argument("self", module.type()));
  add_method(module, {Method::Role::Method,
                      c10::FunctionSchema("forward", "", arguments, schema->returns()), forward});
  return module;
}

}  // namespace braid::fuser
