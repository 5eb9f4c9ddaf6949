// torch_braid._C. The types of its arguments are the ones that torch has registered with pybind11.

#include <pybind11/functional.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "bindings/accelerating.h"
#include "bindings/build_info.h"
#include "bindings/interrupts.h"
#include "bindings/shortcut.h"
#include "bindings/tracing.h"
#include "fuser/executor_pass.h"
#include "fuser/explain/explain.h"
#include "fuser/explain/extract.h"
#include "fuser/explain/idle_warning.h"
#include "fuser/explain/limits.h"
#include "fuser/fuse.h"
#include "fuser/glow/glow.h"
#include "fuser/layer_names.h"
#include "fuser/modules/compile.h"
#include "fuser/modules/freeze.h"
#include "fuser/modules/prepare.h"
#include "fuser/modules/private_copy.h"
#include "fuser/option_fields.h"
#include "fuser/precision/layers.h"
#include "fuser/precision/quantizer.h"
#include "fuser/suggestion.h"

namespace py = pybind11;

namespace braid::fuser {
namespace {

/// Without this, a warning from C++ goes to standard error and past Python's filters.
using MayWarn = py::call_guard<torch::PyWarningHandler>;

void bind_options(py::module_& module) {
  py::class_<Options> options(module, "Options");
  options.def(py::init());
#define BIND(type, name, initial, meaning) options.def_readwrite(#name, &Options::name);
  BRAID_OPTIONS(BIND)
#undef BIND

  using Field = OptionField<Options>;
  py::class_<Field>(module, "OptionField")
      .def_readonly("name", &Field::name)
      .def_readonly("meaning", &Field::meaning)
      .def_readonly("form", &Field::form)
      .def_property_readonly("outlives_partitioning", [](const Field& field) {
        return std::ranges::any_of(compile_option_fields(),
                                   [&](const auto& other) { return other.name == field.name; });
      });
  module.def("option_fields", &option_fields);

  py::class_<Settings, Options>(module, "Settings")
      .def(py::init())
      .def(py::init<const Settings&>())
      .def_readwrite("quantizer", &Settings::quantizer)
      .def_readwrite("warns_if_idle", &Settings::warns_if_idle)
      .def_readwrite("absent_arguments", &Settings::absent_arguments)
      .def_property_readonly("group_kind",
                             [](const Settings& settings) { return settings.policy.kind; })
      .def("support_exactly", &Settings::support_exactly);
  module.def("checked_settings", &checked_settings);
  module.def("suggestion", &suggestion);
}

void bind_precision(py::module_& module) {
  py::class_<Quantizer, std::shared_ptr<Quantizer>> quantizer(module, "Quantizer");
  py::enum_<Quantizer::Task>(quantizer, "Task")
      .value("LOWER", Quantizer::Task::Lower)
      .value("OBSERVE_RANGES", Quantizer::Task::ObserveRanges)
      .value("OBSERVE_ERRORS", Quantizer::Task::ObserveErrors);
  quantizer.def(py::init())
      .def_readwrite("task", &Quantizer::task)
      .def("add_name", &Quantizer::add_name)
      .def("check_patterns", &Quantizer::check_patterns)
      .def("finish_calibration", &Quantizer::finish_calibration)
      .def("take_errors", &Quantizer::take_errors);
  module.def("layer_formats", [](Graph& graph) {
    return c10::fmap(layer_formats(graph), [](const LayerFormat& layer) {
      return std::tuple(layer.name, layer.weights, layer.inputs);
    });
  });
}

void bind_glow(py::module_& module) {
  module.attr("GLOW_GROUP_KIND") = kGlowGroupKind;
  py::class_<GlowSwitches>(module, "GlowSwitches")
      .def(py::init())
      .def_readwrite("glow_groups", &GlowSwitches::glow_groups)
      .def_readwrite("convert_to_fp16", &GlowSwitches::convert_to_fp16)
      .def_readwrite("clip_fp16", &GlowSwitches::clip_fp16)
      .def_readwrite("remove_mutation", &GlowSwitches::remove_mutation)
      .def_readwrite("print_indices", &GlowSwitches::print_indices)
      .def_readwrite("log_inventory", &GlowSwitches::log_inventory)
      .def_readwrite("compare", &GlowSwitches::compare);
  module.def("glow_settings", &glow_settings);
}

void bind_fusion(py::module_& module) {
  module.def("fuse_graph", py::overload_cast<Graph&, const Options&>(&fuse), MayWarn());
  module.def("fuse_function", py::overload_cast<StrongFunctionPtr&, const Options&>(&fuse),
             MayWarn());
  module.def("fused_function", &fused_function, MayWarn());
  module.def("fuse_module", py::overload_cast<Module&, const Options&>(&fuse), MayWarn());
  module.def("fuse_in_place", &fuse_in_place, MayWarn());
  module.def("compile_module", &compile_module, MayWarn());
  module.def("freeze_and_fuse", &freeze_and_fuse);
  module.def("private_copy", &private_copy);
  module.def("understudy_of", &understudy_of);
  module.def("rehearse", [](const py::function& calls) { rehearse([&] { calls(); }); });
  module.def("module_around", py::overload_cast<const StrongFunctionPtr&>(&module_around));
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

/// The keys of each dict are the fields of a class in report.py.
py::tuple explain_by_field(Graph& fused, const Settings& settings, const Recording& recording) {
  using namespace py::literals;
  const Explanation explanation = explain(fused, settings, recording);
  const Places places(*explanation.graph);
  py::list groups, plans, kernels, unfused;
  for (const auto& nodes : explanation.groups) groups.append(places.of(nodes));
  for (const auto& plan : explanation.plans) {
    plans.append(
        py::dict("group"_a = plan.group, "free_sizes"_a = plan.free_sizes, "cause"_a = plan.cause));
  }
  for (const auto& kernel : explanation.kernels) {
    const schedule::Cost& cost = kernel.cost;
    const py::dict fields(
        "name"_a = kernel.name, "inputs"_a = kernel.inputs, "outputs"_a = kernel.outputs,
        "group"_a = kernel.group, "launch"_a = kernel.launch, "calls"_a = kernel.calls,
        "seconds"_a = kernel.seconds, "layers"_a = kernel.layers,
        "input_shape"_a = kernel.input_shape, "output_shapes"_a = kernel.output_shapes,
        "flops"_a = cost.flops, "bytes"_a = cost.bytes, "weight_bytes"_a = cost.weight_bytes,
        "weights"_a = cost.weights ? ir::name_of(*cost.weights) : "");
    kernels.append(py::make_tuple(places.of(kernel.nodes), fields));
  }
  for (const auto& entry : explanation.unfused) {
    const py::dict fields(
        "reason"_a = entry.reason, "source"_a = entry.source, "group"_a = entry.group,
        "layer"_a = entry.is_whole_group ? "" : layer_of(entry.node->scope()),
        "calls"_a = entry.calls, "seconds"_a = entry.seconds, "input_shape"_a = entry.shapes.input,
        "output_shape"_a = entry.shapes.result, "is_whole_group"_a = entry.is_whole_group);
    unfused.append(py::make_tuple(places(entry.node), fields));
  }
  return py::make_tuple(explanation.graph, groups, plans, kernels, unfused);
}

void bind_inspection(py::module_& module) {
  py::class_<Recording>(module, "Recording")
      .def(py::init())
      .def_readonly("seconds", &Recording::seconds);
  module.def("record", [](const py::function& run) { return record([&] { run(); }); });
  module.def("explain", &explain_by_field);
  // Gives the graph's next nodes to a layer, and returns the one that had them so far.
  module.def("swap_layer", [](Graph& graph, const std::string& layer) {
    const std::string earlier = layer_of(graph.current_scope());
    graph.set_current_scope(scope_for(layer));
    return earlier;
  });
  module.def("why_no_kernel", &why_no_kernel);
  module.def("warn_of_no_kernel", &warn_of_no_kernel, MayWarn());
  module.def("measure_flops", &measure_flops);
  module.def("measure_bandwidth", &measure_bandwidth);
  module.def("int8_speedup", &int8_speedup);
  module.def("has_groups", &has_groups);
  module.def("nodes_between", [](Graph& graph, const Names& inputs, const Names& outputs) {
    return Places(graph).of(nodes_between(graph, inputs, outputs));
  });
  module.def("module_between", &module_between);
}

void bind_state(py::module_& module) {
  module.def("stats", &stats);
  module.def("reset_stats", &reset_stats);
  module.def("table_contents", &table_contents);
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
  bind_precision(module);
  bind_options(module);
  bind_glow(module);
  bind_fusion(module);
  bind_inspection(module);
  bind_state(module);
  bind_shortcut(module);
  bind_tracing(module);
  bind_accelerating(module);
  listen_for_signals();
}

}  // namespace braid::fuser
