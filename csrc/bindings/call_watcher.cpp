#include "bindings/call_watcher.h"

#include <c10/util/ScopeExit.h>
#include <frameobject.h>

namespace braid {

namespace py = pybind11;

CallWatcher::CallWatcher(py::function on_function, py::function on_builtin)
    : on_function_(std::move(on_function)), on_builtin_(std::move(on_builtin)) {}

py::object CallWatcher::run(const py::function& body) {
  const PyThreadState* thread = PyThreadState_Get();
  const auto resume_profiler =
      c10::make_scope_exit([hook = thread->c_profilefunc,
                            argument = py::reinterpret_borrow<py::object>(thread->c_profileobj)] {
        PyEval_SetProfile(hook, argument.ptr());
      });
  PyEval_SetProfile(on_event, py::capsule(this).ptr());
  return body();
}

int CallWatcher::on_event(PyObject* capsule, PyFrameObject* frame, int event, PyObject* builtin) {
  if (event != PyTrace_CALL && event != PyTrace_C_CALL) return 0;
  auto& self = *static_cast<CallWatcher*>(PyCapsule_GetPointer(capsule, nullptr));
  try {
    event == PyTrace_CALL ? self.report_function(frame) : self.report_builtin(builtin, frame);
    return 0;
  } catch (py::error_already_set& error) {
    error.restore();
    return -1;
  }
}

void CallWatcher::report_function(PyFrameObject* frame) {
  auto code =
      py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  if (muted_.contains(code.ptr())) return;
  if (on_function_(py::handle(reinterpret_cast<PyObject*>(frame))).cast<bool>()) return;
  muted_.insert(code.ptr());
  kept_alive_.push_back(std::move(code));
}

void CallWatcher::report_builtin(PyObject* builtin, PyFrameObject* frame) {
  if (!PyCFunction_Check(builtin)) return;
  // A method is bound afresh for each call, but its definition is the same.
  const PyMethodDef* definition = reinterpret_cast<PyCFunctionObject*>(builtin)->m_ml;
  if (muted_.contains(definition)) return;
  const py::handle caller(reinterpret_cast<PyObject*>(frame));
  if (!on_builtin_(py::handle(builtin), caller).cast<bool>()) muted_.insert(definition);
}

}  // namespace braid
