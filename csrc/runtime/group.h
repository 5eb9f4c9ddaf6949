#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include <torch/csrc/jit/ir/ir.h>

#include "runtime/op_shapes.h"
#include "schedule/step_cost.h"
#include "support/compile_options.h"

namespace braid::runtime {

struct KernelReport {
  std::string name;
  std::vector<const torch::jit::Node*> nodes;  ///< of the subgraph, that it computes all or part of
  int64_t launch = 0;
  double seconds = 0;  ///< the kernels of a launch share its time by their costs
  schedule::Cost cost;
  std::vector<OpShapes<std::vector<int64_t>>> shapes;  ///< of each of the nodes
};

/// What one call of a group did.
struct CallReport {
  std::shared_ptr<torch::jit::Graph> subgraph;
  std::vector<KernelReport> kernels;
  double observing_seconds = 0;         ///< by which making this report lengthened the call
  std::vector<std::string> free_sizes;  ///< of the plan that served it
  std::string plan_cause;               ///< why that plan was made, unless it was the first
  std::optional<std::string> fallback_reason;
  const torch::jit::Node* fallback_node = nullptr;  ///< if one node is to blame
};

/// While one lives, the calls that its thread makes to any group are appended to `calls`.
class CallRecorder {
 public:
  CallRecorder();
  ~CallRecorder();
  CallRecorder(const CallRecorder&) = delete;
  CallRecorder& operator=(const CallRecorder&) = delete;

  std::vector<CallReport> calls;

 private:
  CallRecorder* outer_;
};

/// While one lives, the calls that its thread makes to any group only prepare for calls of their
/// sizes. They make and keep plans, and map working memory. Only the first call of each plan runs
/// its kernels; the others give zeros, and write to no input.
class Rehearsal {
 public:
  Rehearsal();
  ~Rehearsal();
  Rehearsal(const Rehearsal&) = delete;
  Rehearsal& operator=(const Rehearsal&) = delete;

 private:
  bool was_rehearsing_;
};

/// A group's subgraph, fused again into smaller groups with one node dealt with between them.
struct Division {
  std::shared_ptr<torch::jit::Graph> graph;
  /// For each node in those groups, the one of the subgraph that it stands for.
  std::unordered_map<const torch::jit::Node*, const torch::jit::Node*> originals;
};

/// What stands between the smaller groups.
enum class Between : uint8_t {
  Node,    ///< the node itself, which runs in ATen
  Extent,  ///< only the reading of the extent that the node's result has
};

using Divide = Division (*)(torch::jit::Graph& subgraph, const torch::jit::Node* node, Between,
                            const CompileOptions&);

/// A fused subgraph and its plans. Tensor constants in the subgraph are its weights, which are
/// packed once and again when they change; tensors that arrive as inputs or attributes are read
/// afresh on every call.
class Group {
 public:
  Group(std::shared_ptr<torch::jit::Graph> subgraph, CompileOptions options, Divide divide);
  ~Group();

  /// Replaces the subgraph's inputs, on top of the stack, with its outputs. Thread-safe.
  void run(torch::jit::Stack& stack);

  /// Why it first fell back. Empty if it never has.
  std::string first_refusal() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace braid::runtime
