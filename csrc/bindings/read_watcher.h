#pragma once

#include <vector>

#include <ATen/record_function.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/jit/ir/ir.h>

namespace braid {

/// Notices when Python code that torch is tracing takes a number out of a tensor, as `if`, `range`
/// and `len` do, and adds to the trace a condition that the number is the same on a later call.
/// While tracing, sizes are tensors too. It watches the thread that made it.
class ReadWatcher {
 public:
  struct Condition {
    torch::jit::Value* holds;
    pybind11::object site;
  };

  /// `locate` identifies the Python instruction that is running, or gives None to ignore its reads.
  explicit ReadWatcher(pybind11::function locate);
  ~ReadWatcher();
  ReadWatcher(const ReadWatcher&) = delete;
  ReadWatcher& operator=(const ReadWatcher&) = delete;

  /// Stops watching. Call it while torch is still tracing.
  std::vector<Condition> finish();

 private:
  struct Read {
    c10::Symbol op;
    std::vector<torch::jit::Value*> operands;
    size_t earlier_handovers = 0;
    c10::IValue result;
    pybind11::object site;
  };

  static std::unique_ptr<at::ObserverContext> before_op(const at::RecordFunction& op);
  static void after_op(const at::RecordFunction& op, at::ObserverContext* read);
  bool begin_read(const at::RecordFunction& op);
  void settle_reads();
  void stop();

  pybind11::function locate_;
  at::CallbackHandle callback_;
  std::vector<Read> unsettled_;  ///< all made by one instruction
  bool is_reading_ = false;      ///< one reading op calls another
  std::vector<Condition> conditions_;
};

}  // namespace braid
