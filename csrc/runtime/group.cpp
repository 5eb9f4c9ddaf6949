#include "runtime/group.h"

#include <torch/csrc/jit/runtime/interpreter.h>

#include "runtime/launch_observer.h"
#include "runtime/plan_cache.h"
#include "runtime/planning/make_plan.h"
#include "support/counters.h"
#include "support/error.h"

namespace braid::runtime {
namespace {

struct ThreadState {
  CallRecorder* recorder = nullptr;
  std::unique_ptr<Frame> spare_frame;
};

thread_local ThreadState thread_state;

/// Borrows the thread's frame. A call that starts inside another, from a hook, makes its own.
class BorrowedFrame {
 public:
  explicit BorrowedFrame(ThreadState& thread)
      : thread_(thread),
        frame_(thread.spare_frame ? std::move(thread.spare_frame) : std::make_unique<Frame>()) {}
  BorrowedFrame(const BorrowedFrame&) = delete;
  BorrowedFrame& operator=(const BorrowedFrame&) = delete;

  ~BorrowedFrame() {
    frame_->buffers.clear();
    frame_->pieces.clear();
    thread_.spare_frame = std::move(frame_);
  }

  Frame& operator*() const { return *frame_; }

 private:
  ThreadState& thread_;
  std::unique_ptr<Frame> frame_;
};

[[noreturn]] void raise(ir::Fault fault) {
  TORCH_CHECK(fault != ir::Fault::DivisionByZero, "ZeroDivisionError");
  C10_THROW_ERROR(IndexError, "index out of range");
}

}  // namespace

CallRecorder::CallRecorder() : outer_(std::exchange(thread_state.recorder, this)) {}
CallRecorder::~CallRecorder() { thread_state.recorder = outer_; }

class Group::State {
 public:
  State(std::shared_ptr<torch::jit::Graph> graph, CompileOptions options)
      : subgraph_(std::move(graph)), options_(options) {}

  void run(torch::jit::Stack& stack) {
    ThreadState& thread = thread_state;
    const BorrowedFrame borrowed(thread);
    Frame& frame = *borrowed;
    frame.signature.read(subgraph_, std::span(stack).last(subgraph_.input_count));
    const std::shared_ptr<const Plan> plan =
        plans_.find_or_make(frame, [&] { return build_plan(frame); });

    CallReport* report = thread.recorder
                             ? &thread.recorder->calls.emplace_back(CallReport{subgraph_.graph})
                             : nullptr;
    if (plan->refusal) return refuse(*plan->refusal, stack, report);

    std::optional<LaunchObserver> observer;
    if (report != nullptr || at::hasCallbacks()) observer.emplace(subgraph_, report);
    count(Counter::GroupCalls);
    const ir::Fault fault =
        plan->run(frame, stack, subgraph_.input_count, observer ? &*observer : nullptr);
    if (fault == ir::Fault::None) return;
    // The original ops raise eager's own error, but they must not repeat a write.
    if (plan->writes_inputs) raise(fault);
    run_original_ops(stack);
  }

 private:
  std::unique_ptr<Plan> build_plan(Frame& frame) {
    std::unique_ptr<Plan> plan = make_plan(subgraph_, frame.signature, options_, constants_);
    invariant(plan->suits(frame), "a plan suits the call that it was made for");
    count(Counter::PlansBuilt);
    return plan;
  }

  void refuse(const Plan::Refusal& refusal, torch::jit::Stack& stack, CallReport* report) {
    if (report != nullptr) {
      report->fallback_reason = refusal.reason;
      report->fallback_node = refusal.node;
    }
    TORCH_CHECK(!options_.strict, "Braid would fall back, and strict is set: ", refusal.reason);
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

  const Subgraph subgraph_;  // Owns the weights, so it outlives the pool and the plans.
  const CompileOptions options_;
  engine::ConstantPool constants_;
  PlanCache plans_;
  ForkSafeMutex code_mutex_;
  std::unique_ptr<torch::jit::Code> code_;
};

Group::Group(std::shared_ptr<torch::jit::Graph> subgraph, CompileOptions options)
    : state_(std::make_unique<State>(std::move(subgraph), options)) {}

Group::~Group() = default;

void Group::run(torch::jit::Stack& stack) { state_->run(stack); }

}  // namespace braid::runtime
