#include "fuser/explain/recording.h"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "support/stopwatch.h"

namespace braid::fuser {
namespace {

struct OpRecorder {
  std::vector<Recording::Op> ops;
  bool is_in_op = false;
  double own_seconds = 0;
};

// Torch's callbacks are plain functions, which it also hands to the threads that this one forks.
thread_local OpRecorder* recorder = nullptr;

struct RunningOp : at::ObserverContext {
  Recording::Op op;
  Stopwatch stopwatch;
};

using Values = c10::ArrayRef<const c10::IValue>;

/// A boxed call shows the interpreter's whole stack, with its own values on top.
Values last_of(Values values, size_t count) {
  return values.slice(values.size() - std::min(count, values.size()));
}

std::vector<int64_t> shape_of(const c10::IValue& value) {
  const bool has_shape = value.isTensor() && !value.toTensor().is_nested();
  return has_shape ? value.toTensor().sizes().vec() : std::vector<int64_t>();
}

std::unique_ptr<at::ObserverContext> begin_op(const at::RecordFunction& call) {
  // A launch has no operator, and its group reports it.
  if (recorder == nullptr || recorder->is_in_op || !call.operator_name()) return nullptr;
  const Stopwatch own;
  const std::vector<torch::jit::StackEntry> stack = torch::jit::currentCallstack();
  if (stack.empty()) return nullptr;
  auto running = std::make_unique<RunningOp>();
  running->op = {.kind = call.name(), .source = stack.back().range};
  for (const c10::IValue& operand : last_of(call.inputs(), call.num_inputs())) {
    std::vector<int64_t> shape = shape_of(operand);
    if (shape.size() > running->op.shapes.input.size()) running->op.shapes.input = std::move(shape);
  }
  recorder->is_in_op = true;
  recorder->own_seconds += own.seconds();
  running->stopwatch = {};
  return running;
}

void end_op(const at::RecordFunction& call, at::ObserverContext* context) {
  if (context == nullptr || recorder == nullptr) return;
  auto& running = static_cast<RunningOp&>(*context);
  running.op.seconds = running.stopwatch.seconds();
  const Values outputs(call.outputs().data(), call.outputs().size());
  if (const Values results = last_of(outputs, call.num_outputs()); !results.empty())
    running.op.shapes.result = shape_of(results.front());
  recorder->ops.push_back(std::move(running.op));
  recorder->is_in_op = false;
}

}  // namespace

Recording record(const std::function<void()>& run) {
  runtime::CallRecorder groups;
  OpRecorder ops;
  OpRecorder* const outer = std::exchange(recorder, &ops);
  const at::CallbackHandle callback =
      at::addThreadLocalCallback(at::RecordFunctionCallback(begin_op, end_op)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
  const auto leave = c10::make_scope_exit([&] {
    at::removeCallback(callback);
    recorder = outer;
  });

  const Stopwatch stopwatch;
  run();
  double seconds = stopwatch.seconds() - ops.own_seconds;
  for (const runtime::CallReport& call : groups.calls) seconds -= call.observing_seconds;
  return {std::move(groups.calls), std::move(ops.ops), seconds};
}

}  // namespace braid::fuser
