#pragma once

#include <unordered_set>

#include "fuser/partition/aliases.h"

namespace braid::fuser {

/// What can change a host value, or a tensor's metadata. Each includes those before it. A plan
/// folds what varies with no more than sizes; anything later would cost a plan for each value.
enum class VariesWith : uint8_t { Nothing, Sizes, Call, LoopStep };

/// Finds what each value varies with. It is told of the nodes in program order, once it is known
/// whether they fuse, because a plan cannot foresee what a node outside its group will give.
class Variation {
 public:
  Variation(const Graph& graph, const Aliases& aliases);

  VariesWith of(const Value* value) const;
  VariesWith of(at::ArrayRef<const Value*> values) const;

  /// For a node with no blocks. A size tensor is a number that the tracer keeps in a 0-dim tensor.
  void add_op(const Node* node, bool fuses, bool makes_size_tensor = false);
  /// After its sides. The cold ones do not count.
  void add_branch(const Node* branch, const std::unordered_set<const Block*>& cold);
  /// Before its body. `step` is what the loop's counter varies with.
  void enter_loop(const Node* loop, VariesWith step);
  /// After its body.
  void add_loop(const Node* loop, bool fuses);

 private:
  void set(const Value* value, VariesWith cause, bool is_size_tensor = false);

  const Aliases& aliases_;
  ValueMap<VariesWith> causes_;
};

}  // namespace braid::fuser
