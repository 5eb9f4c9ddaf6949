#include "bindings/interrupts.h"

#include <chrono>
#include <memory>
#include <utility>

#include <pybind11/pybind11.h>

#include "bindings/build_info.h"

namespace braid {
namespace {

namespace py = pybind11;
using Clock = std::chrono::steady_clock;

/// Asking takes Python's lock, which a busy thread gives up only every 5 ms.
constexpr std::chrono::milliseconds kTimeBetweenQuestions(100);

thread_local std::unique_ptr<py::error_already_set> raised;
thread_local Clock::time_point last_question;

/// Python runs this on its main thread, which is the only one that signal handlers raise on.
int raise_in_python(void* /*unused*/) {
  std::exchange(raised, nullptr)->restore();
  return -1;
}

bool is_interrupted() {
  if (raised != nullptr) return true;
  const Clock::time_point now = Clock::now();
  if (now - last_question < kTimeBetweenQuestions) return false;
  last_question = now;
  if (PyGILState_GetThisThreadState() == nullptr || Py_IsInitialized() == 0) return false;

  const py::gil_scoped_acquire lock;
  if (PyErr_CheckSignals() == 0) return false;
  raised = std::make_unique<py::error_already_set>();
  Py_AddPendingCall(raise_in_python, nullptr);
  return true;
}

}  // namespace

void listen_for_signals() { check_interrupts_with(is_interrupted); }

}  // namespace braid
