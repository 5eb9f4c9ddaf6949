#include "runtime/group.h"

#include <mutex>

#include <torch/csrc/jit/runtime/interpreter.h>

#include "runtime/launch_observer.h"
#include "runtime/plan_cache.h"
#include "support/counters.h"
#include "support/interrupt.h"

namespace braid::runtime {
namespace {

struct ThreadState {
  CallRecorder* recorder = nullptr;
  bool is_rehearsing = false;
  std::unique_ptr<CallState> spare_call_state;
};

thread_local ThreadState thread_state;

/// Borrows the thread's CallState. A call that starts inside another, from a hook, makes its own.
class BorrowedCallState {
 public:
  explicit BorrowedCallState(ThreadState& thread)
      : thread_(thread),
        call_(thread.spare_call_state ? std::move(thread.spare_call_state)
                                      : std::make_unique<CallState>()) {}
  BorrowedCallState(const BorrowedCallState&) = delete;
  BorrowedCallState& operator=(const BorrowedCallState&) = delete;

  ~BorrowedCallState() {
    call_->buffers.clear();
    call_->items.clear();
    thread_.spare_call_state = std::move(call_);
  }

  CallState& operator*() const { return *call_; }

 private:
  ThreadState& thread_;
  std::unique_ptr<CallState> call_;
};

}  // namespace

CallRecorder::CallRecorder() : outer_(std::exchange(thread_state.recorder, this)) {}
CallRecorder::~CallRecorder() { thread_state.recorder = outer_; }

Rehearsal::Rehearsal() : was_rehearsing_(std::exchange(thread_state.is_rehearsing, true)) {}
Rehearsal::~Rehearsal() { thread_state.is_rehearsing = was_rehearsing_; }

class Group::State {
 public:
  State(std::shared_ptr<torch::jit::Graph> graph, CompileOptions options)
      : subgraph_(std::move(graph)), is_strict_(options.strict), plans_(subgraph_, options) {}

  void run(torch::jit::Stack& stack) {
    ThreadState& thread = thread_state;
    const BorrowedCallState call(thread);
    PlanCache::Match match;
    try {
      match = plans_.plan_for(std::span(stack).last(subgraph_.input_count), (*call).signature);
    } catch (const Interrupted&) {
      return run_original_ops(stack);
    }
    const Plan& plan = match.entry->plan;
    const bool is_rehearsed = thread.is_rehearsing && match.entry->is_prepared.exchange(true);

    CallReport* report = nullptr;
    if (thread.recorder != nullptr) {
      report = &thread.recorder->calls.emplace_back(CallReport{
          .subgraph = subgraph_.graph, .free_sizes = plan.free_sizes(), .plan_cause = plan.cause});
    }
    if (const auto* refusal = std::get_if<Refusal>(&plan.action))
      return refuse(*refusal, stack, report);
    if (is_rehearsed) return match.bound->rehearse(*call, stack, subgraph_.input_count);

    std::optional<LaunchObserver> observer;
    if (report != nullptr || at::hasCallbacks()) observer.emplace(subgraph_, report);
    count(Counter::GroupCalls);
    if (!match.bound->run(*call, stack, subgraph_.input_count, observer ? &*observer : nullptr))
      run_original_ops(stack);
  }

 private:
  void refuse(const Refusal& refusal, torch::jit::Stack& stack, CallReport* report) {
    if (report != nullptr) {
      report->fallback_reason = refusal.reason;
      report->fallback_node = refusal.node;
    }
    TORCH_CHECK(!is_strict_, "Braid would fall back, and strict is set: ", refusal.reason);
    run_original_ops(stack);
  }

  void run_original_ops(torch::jit::Stack& stack) {
    count(Counter::FallbackOps, subgraph_.op_count);
    torch::jit::InterpreterState(original_code()).run(stack);
  }

  const torch::jit::Code& original_code() {
    const std::scoped_lock lock(code_mutex_);
    if (!code_) code_ = std::make_unique<torch::jit::Code>(subgraph_.graph, "braid_fallback");
    return *code_;
  }

  const Subgraph subgraph_;
  const bool is_strict_;
  PlanCache plans_;
  ForkSafeMutex code_mutex_;
  std::unique_ptr<torch::jit::Code> code_;
};

Group::Group(std::shared_ptr<torch::jit::Graph> subgraph, CompileOptions options)
    : state_(std::make_unique<State>(std::move(subgraph), options)) {}

Group::~Group() = default;

void Group::run(torch::jit::Stack& stack) { state_->run(stack); }

}  // namespace braid::runtime
