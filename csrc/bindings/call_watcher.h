#pragma once

#include <unordered_set>
#include <vector>

#include <pybind11/pybind11.h>

namespace braid {

/// Reports the Python functions and the built-in ones that its thread calls. It is Python's
/// profiling hook, but native, so that the thousandth call of a function costs no Python.
///
/// A listener returns whether it wants to hear of that function again. If it raises, the function
/// does not run and its caller gets the exception.
class CallWatcher {
 public:
  /// The listeners are called as `on_function(frame)` and `on_builtin(function, frame)`.
  CallWatcher(pybind11::function on_function, pybind11::function on_builtin);

  /// Calls `body` with the hook in place of any profiler's.
  pybind11::object run(const pybind11::function& body);

 private:
  static int on_event(PyObject* capsule, PyFrameObject* frame, int event, PyObject* builtin);
  void report_function(PyFrameObject* frame);
  void report_builtin(PyObject* builtin, PyFrameObject* frame);

  pybind11::function on_function_;
  pybind11::function on_builtin_;
  std::unordered_set<const void*> muted_;
  std::vector<pybind11::object> kept_alive_;  ///< so that nothing else takes a muted address
};

}  // namespace braid
