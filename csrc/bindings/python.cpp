// torch_braid._C. The types of its arguments are the ones that torch has registered with pybind11.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include "bindings/build_info.h"
#include "fuser/executor_pass.h"
#include "fuser/freeze.h"
#include "fuser/fuse.h"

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
  py::class_<Settings, Options>(module, "Settings")
      .def(py::init())
      .def_readwrite("glow", &Settings::glow)
      .def_readwrite("half_precision", &Settings::half_precision)
      .def_readwrite("clip_half", &Settings::clip_half);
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
  module.def("set_executor_pass", &set_executor_pass);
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
  bind_state(module);
}

}  // namespace braid::fuser
