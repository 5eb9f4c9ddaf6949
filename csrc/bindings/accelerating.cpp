#include "bindings/accelerating.h"

#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "bindings/call_watcher.h"
#include "bindings/state_guard.h"

namespace braid {

namespace py = pybind11;

void bind_accelerating(py::module_& module) {
  py::class_<CallWatcher>(module, "CallWatcher")
      .def(py::init<py::function, py::function>())
      .def("run", &CallWatcher::run);
  py::class_<StateGuard>(module, "StateGuard")
      .def(py::init())
      .def("add_dict", &StateGuard::add_dict)
      .def("add_entry", &StateGuard::add_entry)
      .def("add_collection", &StateGuard::add_collection)
      .def("add_tensor", &StateGuard::add_tensor)
      .def("add_contents", &StateGuard::add_contents)
      .def("holds", &StateGuard::holds)
      .def("tensors_hold", &StateGuard::tensors_hold);
}

}  // namespace braid
