#pragma once

#include <vector>

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "runtime/gradients/history.h"
#include "runtime/subgraph.h"

namespace braid::runtime {

/// The fallback of a backward pass: it runs the group's original ops again, and has autograd
/// differentiate those. With `create_graph`, the gradients get the history that eager's have.
class Replay {
 public:
  /// The boundary of the ops' run.
  using Run = std::vector<at::Tensor>;

  explicit Replay(const Subgraph& backward) : code_(backward.graph, "braid_replay") {}

  Run run_forward(torch::jit::Stack roots) const;

  static std::vector<at::Tensor> pull_back(const Run& run, const History::Node& ports,
                                           const torch::autograd::Node& node,
                                           const std::vector<at::Tensor>& gradients);

 private:
  torch::jit::Code code_;
};

}  // namespace braid::runtime
