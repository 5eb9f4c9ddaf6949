#include "bindings/tracing.h"

#include <unordered_set>
#include <variant>

#include <pybind11/stl.h>
#include <torch/csrc/jit/frontend/tracer.h>
#include <torch/csrc/utils/pybind.h>

#include "bindings/read_watcher.h"
#include "fuser/modules/modules.h"
#include "fuser/partition/checks.h"
#include "fuser/partition/normalize.h"

namespace braid::fuser {
namespace {

namespace py = pybind11;

/// Remembers a script module's attributes, and the contents of its lists, dicts and objects.
class ScriptState {
 public:
  explicit ScriptState(const Module& module) { remember(module._ivalue()); }

  const std::vector<at::Tensor>& tensors() const { return tensors_; }

  void restore() const {
    for (const auto& put_back : undo_) put_back();
  }

 private:
  void remember(const IValue& value) {
    if (!value.isPtrType() || !seen_.insert(value.internalToPointer()).second) return;
    if (value.isTensor()) {
      tensors_.push_back(value.toTensor());
    } else if (value.isTuple()) {
      for (const IValue& element : value.toTupleRef().elements()) remember(element);
    } else if (value.isList()) {
      for (const IValue& element : value.toListRef()) remember(element);
      undo_.emplace_back([list = value.toList(), contents = value.toList().copy()] {
        list.clear();
        list.append(contents);
      });
    } else if (value.isGenericDict()) {
      for (const auto& entry : value.toGenericDict()) remember(entry.value());
      undo_.emplace_back([dict = value.toGenericDict(), contents = value.toGenericDict().copy()] {
        dict.clear();
        for (const auto& entry : contents) dict.insert(entry.key(), entry.value());
      });
    } else if (value.isObject()) {
      for (const IValue& attribute : value.toObjectRef().slots()) remember(attribute);
      undo_.emplace_back([object = value.toObject(), slots = value.toObjectRef().slots()] {
        for (size_t slot = 0; slot < slots.size(); ++slot) object->setSlot(slot, slots[slot]);
      });
    }
  }

  std::unordered_set<const void*> seen_;
  std::vector<at::Tensor> tensors_;
  std::vector<std::function<void()>> undo_;
};

using Default = std::variant<std::monostate, bool, int64_t, double, std::string>;

IValue to_ivalue(const Default& value) {
  return std::visit(
      []<typename T>(const T& alternative) {
        if constexpr (std::is_same_v<T, std::monostate>)
          return IValue();
        else
          return IValue(alternative);
      },
      value);
}

/// The module, with the graph as its `forward`. The graph's first input is the module.
Module traced_module(const Module& module, Graph& graph, const std::vector<std::string>& names,
                     const std::map<std::string, Default>& defaults) {
  std::vector<c10::Argument> arguments{c10::Argument("self", module.type())};
  for (const std::string& name : names) {
    std::optional<IValue> default_value;
    if (defaults.contains(name)) default_value = to_ivalue(defaults.at(name));
    const TypePtr type = graph.inputs().at(arguments.size())->type();
    arguments.emplace_back(name, c10::unshapedType(type), std::nullopt, default_value);
  }
  const c10::Argument result("", c10::unshapedType(graph.outputs().at(0)->type()));
  return with_method(module,
                     {Method::Role::Method, c10::FunctionSchema("forward", "", arguments, {result}),
                      normalize(graph)});
}

}  // namespace

void bind_tracing(py::module_& module) {
  // Values cross to Python as outputs of their graph, since torch keeps its wrapper for them
  // private.
  py::class_<ReadWatcher>(module, "ReadWatcher")
      .def(py::init<py::function>())
      .def("finish", [](ReadWatcher& watcher) {
        py::list sites;
        for (const auto& [holds, site] : watcher.finish()) {
          holds->owningGraph()->registerOutput(holds);
          sites.append(site);
        }
        return sites;
      });
  py::class_<ScriptState>(module, "ScriptState")
      .def(py::init<const Module&>())
      .def("tensors", &ScriptState::tensors)
      .def("restore", &ScriptState::restore);
  module.def("is_traced", [](const at::Tensor& tensor) {
    return torch::jit::tracer::getTracingState()->hasValue(tensor);
  });
  module.def("trace_as_constant", [](const torch::jit::Object& object) {
    const auto state = torch::jit::tracer::getTracingState();
    if (state->hasValue(object._ivalue())) return;
    Node* constant = state->graph->insertNode(state->graph->create(prim::Constant));
    constant->ival_(attr::value, object._ivalue())->output()->setType(object.type());
    state->setValue(object._ivalue(), constant->output());
  });
  module.def("inlined", [](Graph& graph) { return normalize(graph); });
  module.def("add_check",
             [](Graph& graph, size_t output, const std::string& subject, const std::string& file,
                size_t line) { add_check(graph.outputs().at(output), subject, file, line); });
  module.def("add_buffer", [](Module& owner, const std::string& name, at::Tensor tensor) {
    owner.register_buffer(name, std::move(tensor));
  });
  module.def("traced_module", &traced_module);
}

}  // namespace braid::fuser
