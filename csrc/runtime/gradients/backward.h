#pragma once

#include <memory>
#include <span>
#include <vector>

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

#include "runtime/gradients/history.h"
#include "runtime/gradients/replay.h"
#include "runtime/plan_cache.h"

namespace braid::runtime {

/// The backward pass of one group. Its plans walk the group's nodes again, take the results of the
/// costly ones from the forward call, and differentiate.
struct Backward {
  Backward(const Subgraph& forward, const CompileOptions& options);

  const Subgraph subgraph;
  const CompileOptions options;
  PlanCache plans;
  Replay replay;
};

/// What one forward call keeps for its autograd nodes, which share it.
class ForwardCall : public std::enable_shared_from_this<ForwardCall> {
 public:
  /// Comes before the call's kernels, which may write to its roots.
  ForwardCall(std::shared_ptr<Backward> backward, std::shared_ptr<const History> history,
              const Signature& call);

  void save(std::span<const c10::IValue> tensors);
  /// Makes the History's node `index` the `grad_fn` of the results.
  void derive(size_t index, std::span<const c10::IValue> results,
              std::span<const c10::IValue> sources);

  /// The gradients of a node's sources, from those of its results.
  std::vector<at::Tensor> pull_back(const History::Node& ports, const torch::autograd::Node& node,
                                    const std::vector<at::Tensor>& gradients) const;

 private:
  /// A tensor of the roots. It has no history, so it cannot keep the nodes that keep it.
  struct Input {
    at::Tensor tensor;
    bool requires_grad;
    int64_t version;

    bool has_changed() const;
  };

  torch::jit::Stack roots() const;
  void require_unchanged(const Signature& call, const Computation& work) const;
  std::optional<std::vector<at::Tensor>> run_plan(const History::Node& ports,
                                                  const torch::autograd::Node& node,
                                                  const std::vector<at::Tensor>& gradients) const;
  void fall_back(std::string_view reason) const;

  std::shared_ptr<Backward> backward_;
  std::shared_ptr<const History> history_;
  c10::ScalarType autocast_dtype_;
  torch::jit::Stack roots_;    ///< with the tensors of `inputs_`
  std::vector<Input> inputs_;  ///< by port
  std::vector<torch::autograd::SavedVariable> saved_;
};

}  // namespace braid::runtime
