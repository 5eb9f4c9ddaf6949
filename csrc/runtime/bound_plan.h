#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/plan.h"
#include "runtime/undo_log.h"

namespace braid::runtime {

/// A call's working memory. A thread keeps one, so that a warm call allocates only its outputs.
struct CallState {
  Signature signature;
  std::vector<int64_t> numbers;       ///< the bits of the registers that kernels read
  std::vector<c10::Storage> buffers;  ///< for the outputs
  std::vector<void*> addresses;       ///< of the IR's inputs, and then of its outputs
  std::vector<c10::IValue> items;     ///< of the plan's Results
  UndoLog undo_log;
  std::shared_ptr<ForwardCall> forward;  ///< if the plan has a History
};

/// A plan at the extents and scalars of one call. It serves one thread at a time, and does no work
/// for a call that repeats the numbers of the one before.
class BoundPlan {
 public:
  explicit BoundPlan(const Plan& plan) : plan_(plan), sizes_(*plan.guards.symbols) {}

  /// Whether the call's numbers meet the guards. It is of the kind that they admit.
  bool bind(const Signature& call) {
    return (is_bound_ && extents_ == call.extents() && scalars_ == call.scalars()) || rebind(call);
  }
  /// After `bind` has said no.
  std::string objection() const;

  /// Replaces the last `input_count` values on the stack with the outputs. If a kernel meets a bad
  /// index or a zero divisor, it returns false with all as it was, so that the original ops can
  /// raise eager's error. Where it cannot take its writes back, it raises a shorter one itself.
  bool run(CallState& call, torch::jit::Stack& stack, size_t input_count,
           engine::Observer* observer) const;

  /// Gets the memory that `run` would need, and gives outputs of zeros without running a kernel.
  void rehearse(CallState& call, torch::jit::Stack& stack, size_t input_count) const;

  const Computation& computation() const { return *std::get_if<Computation>(&plan_.action); }
  const ir::Binding& sizes() const { return sizes_; }

 private:
  bool rebind(const Signature& call);
  void bind_computation();
  void find_addresses(CallState& call) const;
  void replace_inputs(CallState& call, torch::jit::Stack& stack, size_t input_count) const;

  const Plan& plan_;
  bool is_bound_ = false;
  std::vector<int64_t> extents_;
  std::vector<int64_t> scalars_;
  ir::Binding sizes_;
  std::vector<c10::IValue> registers_;

  std::optional<std::vector<int64_t>> symbol_values_;  ///< that the members below follow from
  std::vector<int64_t> buffer_bytes_;
  std::vector<int64_t> result_sizes_;
  std::optional<engine::BoundExecutable> executable_;
};

/// The bound plans of one plan that no call is using. It takes no lock, so it is safe across
/// threads and forks alike.
class BoundPlanPool {
 public:
  struct GiveBack {
    void operator()(BoundPlan* bound) const;
    BoundPlanPool* pool;
  };
  using Loan = std::unique_ptr<BoundPlan, GiveBack>;

  explicit BoundPlanPool(const Plan& plan) : plan_(plan) {}
  BoundPlanPool(const BoundPlanPool&) = delete;
  BoundPlanPool& operator=(const BoundPlanPool&) = delete;
  ~BoundPlanPool();

  Loan borrow();

 private:
  /// If more threads than this run one plan at once, the others bind a new copy on each call.
  static constexpr size_t kMostIdle = 128;

  const Plan& plan_;
  std::array<std::atomic<BoundPlan*>, kMostIdle> idle_{};
};

}  // namespace braid::runtime
