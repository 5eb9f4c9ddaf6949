#include "runtime/group.h"

#include <map>
#include <mutex>

#include <c10/util/ScopeExit.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "runtime/gradients/backward.h"
#include "runtime/launch_observer.h"
#include "runtime/plan_cache.h"
#include "support/counters.h"
#include "support/interrupt.h"

namespace braid::runtime {
namespace {

/// Each division plans the rest of its group anew, so a graph in which most ops are refused would
/// take quadratic time.
constexpr int kMostNestedDivisions = 32;

struct ThreadState {
  int nested_divisions = 0;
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
    call_->forward = nullptr;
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
  State(std::shared_ptr<torch::jit::Graph> graph, CompileOptions options, Divide divide)
      : subgraph_(std::move(graph)),
        options_(options),
        divide_(divide),
        plans_(subgraph_, options) {}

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
    if (const auto& history = std::get<Computation>(plan.action).history)
      (*call).forward = std::make_shared<ForwardCall>(backward(), history, (*call).signature);
    if (is_rehearsed) return match.bound->rehearse(*call, stack, subgraph_.input_count);

    std::optional<LaunchObserver> observer;
    if (report != nullptr || at::hasCallbacks()) observer.emplace(subgraph_, *match.bound, report);
    count(Counter::GroupCalls);
    if (!match.bound->run(*call, stack, subgraph_.input_count, observer ? &*observer : nullptr))
      run_original_ops(stack);
  }

  std::string first_refusal() {
    const std::scoped_lock lock(code_mutex_);
    return first_refusal_;
  }

 private:
  struct Parts {
    explicit Parts(Division made)
        : division(std::move(made)), code(division.graph, "braid_parts") {}

    Division division;
    torch::jit::Code code;
  };

  void refuse(const Refusal& refusal, torch::jit::Stack& stack, CallReport* report) {
    const bool divides = can_divide(refusal);
    if (divides && refusal.needs_extent) return run_parts(refusal.node, Between::Extent, stack);
    if (report != nullptr) {
      report->fallback_reason = refusal.reason;
      report->fallback_node = refusal.node;
    }
    TORCH_CHECK(!options_.strict, "Braid would fall back, and strict is set: ", refusal.reason);
    if (const std::scoped_lock lock(code_mutex_); first_refusal_.empty())
      first_refusal_ = refusal.reason;
    if (!divides) return run_original_ops(stack);
    count(Counter::FallbackOps);
    run_parts(refusal.node, Between::Node, stack);
  }

  bool can_divide(const Refusal& refusal) const {
    return refusal.node != nullptr && refusal.node->kind() != c10::prim::RaiseException &&
           (refusal.needs_extent || subgraph_.origins.size() > 1) &&
           thread_state.nested_divisions < kMostNestedDivisions;
  }

  void run_parts(const torch::jit::Node* node, Between between, torch::jit::Stack& stack) {
    const Parts& parts = parts_around(node, between);
    ThreadState& thread = thread_state;
    const size_t earlier_calls = thread.recorder != nullptr ? thread.recorder->calls.size() : 0;
    ++thread.nested_divisions;
    const auto leave = c10::make_scope_exit([&] { --thread.nested_divisions; });
    torch::jit::InterpreterState(parts.code).run(stack);
    if (thread.recorder == nullptr) return;
    for (CallReport& call : std::span(thread.recorder->calls).subspan(earlier_calls))
      adopt(call, parts.division);
  }

  /// Makes the report of a part's call speak of this group's nodes.
  void adopt(CallReport& call, const Division& division) const {
    const auto original = [&](const torch::jit::Node* node) {
      const auto found = division.originals.find(node);
      return found != division.originals.end() ? found->second : nullptr;
    };
    call.subgraph = subgraph_.graph;
    call.fallback_node = original(call.fallback_node);
    for (KernelReport& kernel : call.kernels)
      std::ranges::transform(kernel.nodes, kernel.nodes.begin(), original);
  }

  const Parts& parts_around(const torch::jit::Node* node, Between between) {
    const std::scoped_lock lock(code_mutex_);
    std::optional<Parts>& parts = parts_[{node, between}];
    if (!parts) parts.emplace(divide_(*subgraph_.graph, node, between, options_));
    return *parts;
  }

  std::shared_ptr<Backward> backward() {
    const std::scoped_lock lock(code_mutex_);
    if (!backward_) backward_ = std::make_shared<Backward>(subgraph_, options_);
    return backward_;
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
  const CompileOptions options_;
  const Divide divide_;
  PlanCache plans_;
  ForkSafeMutex code_mutex_;
  std::string first_refusal_;
  std::unique_ptr<torch::jit::Code> code_;
  std::shared_ptr<Backward> backward_;  ///< autograd may keep it for longer than the group lives
  std::map<std::pair<const torch::jit::Node*, Between>, std::optional<Parts>> parts_;
};

Group::Group(std::shared_ptr<torch::jit::Graph> subgraph, CompileOptions options, Divide divide)
    : state_(std::make_unique<State>(std::move(subgraph), options, divide)) {}

Group::~Group() = default;

void Group::run(torch::jit::Stack& stack) { state_->run(stack); }

std::string Group::first_refusal() const { return state_->first_refusal(); }

}  // namespace braid::runtime
