#pragma once

#include <map>
#include <span>
#include <vector>

#include "ops/call.h"
#include "runtime/gradients/history.h"
#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// What a walk notes for the sake of gradients: its boundary, and the results that are too costly
/// to compute again. The IR itself knows how gradients flow.
class Tape {
 public:
  /// A result that a forward plan may save.
  struct Costly {
    OpResult name;
    ir::Value value;  ///< all that reads the result reads this
    ir::Strides strides;
  };

  Tape(const Subgraph& subgraph, StandIns& stand_ins)
      : subgraph_(subgraph), stand_ins_(stand_ins) {}

  /// In a backward walk, the roots end with a Request.
  void begin(std::span<const c10::IValue> roots);
  /// Lowers the node.
  ops::Argument lower(const torch::jit::Node* node, ops::Call& call);
  void end(std::span<const c10::IValue> outputs);

  /// Whether any tensor so far has needed a gradient.
  bool is_running() const { return is_running_; }
  /// A program that takes its own gradients is seldom differentiated again, so it saves nothing.
  bool expects_backward() const { return !subgraph_.takes_gradients; }
  const std::vector<ops::Tensor>& boundary() const { return boundary_; }
  /// The boundary starts with this many tensors of the roots.
  size_t input_count() const { return input_count_; }
  const std::vector<Costly>& costly() const { return costly_; }

  /// Ends a backward walk. For each source of the Request, it gives a gradient or None.
  std::vector<c10::IValue> answer_request();

 private:
  ir::Value keep(const OpResult& name, ir::Value value, ir::Strides strides);
  void add_to_boundary(std::span<const c10::IValue> values);
  void require_whole_path(const ops::Call& grad);
  std::vector<ops::Tensor> at_ports(const c10::IValue& ports) const;

  const Subgraph& subgraph_;
  StandIns& stand_ins_;
  std::span<const c10::IValue> roots_;
  std::span<const c10::IValue> request_;
  bool is_running_ = false;
  std::vector<ops::Tensor> boundary_;
  size_t input_count_ = 0;
  std::map<int64_t, int64_t> visits_;  ///< by origin
  std::vector<Costly> costly_;
  std::map<OpResult, ops::Tensor> saved_;
};

}  // namespace braid::runtime
