#include "bindings/read_watcher.h"

#include <algorithm>
#include <cmath>

#include <torch/csrc/jit/frontend/tracer.h>

namespace braid {
namespace {

namespace aten = c10::aten;
namespace py = pybind11;
namespace tracer = torch::jit::tracer;
using torch::jit::Graph;
using torch::jit::NamedValue;
using torch::jit::Value;

thread_local ReadWatcher* active_watcher = nullptr;

/// Marks an op as a read, from its start to its end.
struct Reading : at::ObserverContext {};

bool is_reading_op(std::string_view name) {
  return name == "aten::item" || name == "aten::is_nonzero" || name == "aten::equal" ||
         name == "aten::allclose";
}

// Torch also reads a size that is passed to an op, as in `x.view(n)`, but then it hands the op a
// conversion of the traced value. Such a read fixes nothing.
size_t count_handovers(const Value* value) {
  return std::ranges::count_if(value->uses(), [](const torch::jit::Use& use) {
    return (use.user->kind() == aten::Int || use.user->kind() == aten::ScalarImplicit) &&
           use.user->hasUses();
  });
}

/// The comparison is a tensor op, so later writes to the operand need not wait for its reader.
Value* insert_condition(Graph& graph, c10::Symbol op, const std::vector<Value*>& operands,
                        const c10::IValue& result) {
  Value* tensor = operands[0];
  const auto compare = [&](c10::Symbol relation, const NamedValue& other) {
    return graph.insert(aten::Bool, {graph.insert(relation, {tensor, other})});
  };
  if (op == aten::is_nonzero) return compare(result.toBool() ? aten::ne : aten::eq, 0);
  if (op != aten::item) {
    const std::vector<NamedValue> arguments(operands.begin(), operands.end());
    return graph.insert(aten::eq, {graph.insert(op, arguments), result});
  }
  if (result.isDouble() && std::isnan(result.toDouble())) return compare(aten::ne, tensor);
  return compare(aten::eq, result.isBool() ? c10::IValue(int64_t{result.toBool()}) : result);
}

/// The tracer makes a constant of the very tensor that `torch.tensor([1, 2])` returns, so a write
/// to it would last from call to call. This gives the constant its own data, and each call a copy.
void copy_literal(const at::Tensor& literal) {
  const std::shared_ptr<tracer::TracingState> state = tracer::getTracingState();
  if (!state->hasValue(literal)) return;
  Value* value = state->getValue(literal);
  if (value->node()->kind() != aten::to) return;
  torch::jit::Node* constant = value->node()->input(0)->node();
  if (constant->kind() != c10::prim::Constant) return;
  const at::tracer::impl::NoTracerDispatchMode untraced;
  constant->t_(c10::attr::value, constant->t(c10::attr::value).clone());
  state->setValue(literal, state->graph->insert(aten::clone, {value})->copyMetadata(value));
}

}  // namespace

ReadWatcher::ReadWatcher(py::function locate)
    : locate_(std::move(locate)),
      callback_(at::addThreadLocalCallback(at::RecordFunctionCallback(before_op, after_op)
                                               .needsInputs(true)
                                               .needsOutputs(true)
                                               .scopes({at::RecordScope::FUNCTION}))) {
  active_watcher = this;
}

ReadWatcher::~ReadWatcher() { stop(); }

void ReadWatcher::stop() {
  if (active_watcher != this) return;
  active_watcher = nullptr;
  at::removeCallback(callback_);
}

std::vector<ReadWatcher::Condition> ReadWatcher::finish() {
  stop();
  if (tracer::isTracing()) settle_reads();
  return std::move(conditions_);
}

// The tracer pauses inside each op that it records, so only Python's own calls get this far.
std::unique_ptr<at::ObserverContext> ReadWatcher::before_op(const at::RecordFunction& op) {
  ReadWatcher* self = active_watcher;
  if (self == nullptr || self->is_reading_ || !tracer::isTracing()) return nullptr;
  if (std::string_view(op.name()) == "aten::lift_fresh") copy_literal(op.inputs()[0].toTensor());
  self->is_reading_ = self->begin_read(op);
  return self->is_reading_ ? std::make_unique<Reading>() : nullptr;
}

void ReadWatcher::after_op(const at::RecordFunction& op, at::ObserverContext* read) {
  if (read == nullptr) return;
  active_watcher->is_reading_ = false;
  if (!op.outputs().empty()) active_watcher->unsettled_.back().result = op.outputs()[0];
}

bool ReadWatcher::begin_read(const at::RecordFunction& op) {
  tracer::TracingState& state = *tracer::getTracingState();
  // A forked branch has a block of its own, which no condition can leave.
  if (state.graph->insertPoint()->owningBlock() != state.graph->block()) return false;
  const bool reads =
      is_reading_op(op.name()) && std::ranges::any_of(op.inputs(), [&](const c10::IValue& operand) {
        return operand.isTensor() && state.hasValue(operand);
      });
  if (!reads && unsettled_.empty()) return false;

  const py::gil_scoped_acquire gil;
  py::object site = locate_();
  if (!unsettled_.empty() && !unsettled_.back().site.equal(site)) settle_reads();
  if (!reads || site.is_none()) return false;

  Read read{.op = c10::Symbol::fromQualString(op.name()), .site = std::move(site)};
  for (const c10::IValue& operand : op.inputs()) read.operands.push_back(state.getValue(operand));
  read.earlier_handovers = count_handovers(read.operands[0]);
  unsettled_.push_back(std::move(read));
  return true;
}

// Only when an instruction is over is it known whether its reads went to an op or to Python.
void ReadWatcher::settle_reads() {
  Graph& graph = *tracer::getTracingState()->graph;
  for (Read& read : std::exchange(unsettled_, {})) {
    const bool raised = read.result.isNone();
    if (raised || count_handovers(read.operands[0]) > read.earlier_handovers) continue;
    conditions_.push_back(
        {insert_condition(graph, read.op, read.operands, read.result), std::move(read.site)});
  }
}

}  // namespace braid
