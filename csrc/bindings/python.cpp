// torch_braid._C. The types of its arguments are the ones that torch has registered with pybind11.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/build_info.h"
#include "bindings/shortcut.h"
#include "fuser/executor_pass.h"
#include "fuser/explain/explain.h"
#include "fuser/explain/extract.h"
#include "fuser/fuse.h"
#include "fuser/modules/freeze.h"

namespace py = pybind11;

namespace braid::fuser {
namespace {

void bind_options(py::module_& module) {
  py::class_<Options>(module, "Options")
      .def(py::init())
      .def_readwrite("only", &Options::only)
      .def_readwrite("block", &Options::block)
      .def_readwrite("min_group_size", &Options::min_group_size)
      .def_readwrite("max_group_size", &Options::max_group_size)
      .def_readwrite("start_index", &Options::start_index)
      .def_readwrite("end_index", &Options::end_index)
      .def_readwrite("strict", &Options::strict)
      .def_readwrite("winograd", &Options::winograd);
  py::class_<GlowSettings>(module, "GlowSettings")
      .def_readwrite("groups", &GlowSettings::groups)
      .def_readwrite("half_precision", &GlowSettings::half_precision)
      .def_readwrite("clip_half", &GlowSettings::clip_half)
      .def_readwrite("remove_mutation", &GlowSettings::remove_mutation)
      .def_readwrite("print_indices", &GlowSettings::print_indices)
      .def_readwrite("log_inventory", &GlowSettings::log_inventory)
      .def_readwrite("compare", &GlowSettings::compare);
  py::class_<Settings, Options>(module, "Settings")
      .def(py::init())
      .def_readwrite("glow", &Settings::glow)
      .def_readwrite("absent_arguments", &Settings::absent_arguments)
      .def("support_exactly", &Settings::support_exactly);
  module.def("checked_settings", &checked_settings);
  module.def("suggestion", &suggestion);
}

void bind_fusion(py::module_& module) {
  module.def("fuse_graph", py::overload_cast<Graph&, const Options&>(&fuse));
  module.def("fuse_function", py::overload_cast<StrongFunctionPtr&, const Options&>(&fuse));
  module.def("fuse_module", py::overload_cast<Module&, const Options&>(&fuse));
  module.def("fuse_in_place", &fuse_in_place);
  module.def("freeze_and_fuse", &freeze_and_fuse);
  module.def("module_around", [](const StrongFunctionPtr& function) {
    auto& callee = torch::jit::toGraphFunction(*function.function_);
    return module_around(*callee.graph(), callee.name(), callee.getSchema());
  });
  module.def("module_holding", &module_holding);
  module.def("replace_submodule", [](Module& root, const Names& path, const Module& replacement) {
    root = with_submodule(root, path, replacement);
  });
  module.def("set_executor_pass", &set_executor_pass);
  module.def("executor_pass", &executor_pass);
}

/// Nodes cross to Python as their places in a walk of the graph.
class Places {
 public:
  explicit Places(Graph& graph) {
    walk(graph.block(), [&](Node* node) { places_.emplace(node, places_.size()); });
  }
  size_t operator()(const Node* node) const { return places_.at(node); }
  std::vector<size_t> of(const std::vector<Node*>& nodes) const {
    return c10::fmap(nodes, std::cref(*this));
  }

 private:
  std::unordered_map<const Node*, size_t> places_;
};

py::tuple explain_as_tuples(Graph& fused, const Settings& settings, const py::function& run) {
  const Explanation explanation = explain(fused, settings, [&] { run(); });
  const Places places(*explanation.graph);
  py::list groups, kernels, unfused;
  for (const auto& nodes : explanation.groups) groups.append(places.of(nodes));
  for (const auto& kernel : explanation.kernels) {
    kernels.append(
        py::make_tuple(places.of(kernel.nodes),
                       py::make_tuple(kernel.name, kernel.inputs, kernel.outputs, kernel.group,
                                      kernel.launch, kernel.calls, kernel.seconds)));
  }
  for (const auto& entry : explanation.unfused) {
    unfused.append(py::make_tuple(places(entry.node),
                                  py::make_tuple(entry.reason, entry.source, entry.group)));
  }
  return py::make_tuple(explanation.graph, groups, kernels, unfused);
}

void bind_inspection(py::module_& module) {
  module.def("explain", &explain_as_tuples);
  module.def("has_groups", &has_groups);
  module.def("nodes_between", [](Graph& graph, const Names& inputs, const Names& outputs) {
    return Places(graph).of(nodes_between(graph, inputs, outputs));
  });
  module.def("module_between", &module_between);
}

void bind_state(py::module_& module) {
  module.def("stats", &stats);
  module.def("reset_stats", &reset_stats);
  module.def("supported_kinds", &supported_kinds);
  py::class_<HostInfo>(module, "HostInfo")
      .def_readonly("cpu", &HostInfo::cpu)
      .def_readonly("target", &HostInfo::target)
      .def_readonly("native", &HostInfo::native)
      .def_readonly("llvm_version", &HostInfo::llvm_version);
  module.def("host_info", &host_info);
  py::class_<CacheInfo>(module, "CacheInfo")
      .def_readonly("directory", &CacheInfo::directory)
      .def_readonly("problem", &CacheInfo::problem)
      .def_readonly("entries", &CacheInfo::entries)
      .def_readonly("bytes", &CacheInfo::bytes)
      .def_readonly("capacity_bytes", &CacheInfo::capacity_bytes);
  module.def("cache_info", &cache_info);
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  bind_options(module);
  bind_fusion(module);
  bind_inspection(module);
  bind_state(module);
  bind_shortcut(module);
}

}  // namespace braid::fuser
