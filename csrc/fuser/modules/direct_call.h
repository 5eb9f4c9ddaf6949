#pragma once

#include <vector>

#include "fuser/group_node.h"

namespace braid::fuser {

/// Calls a fused function. One that is a single group and the packing of its results runs without
/// the interpreter, which costs more than a small kernel does.
class BRAID_API DirectCall {
 public:
  /// The function must outlive this.
  explicit DirectCall(torch::jit::Function& function);

  /// Takes arguments that match the function's schema. Thread-safe.
  IValue operator()(torch::jit::Stack& arguments) const;

 private:
  /// A result of the group, or a tuple or list of further parts.
  struct Packing {
    size_t result = 0;
    TypePtr container;
    std::vector<Packing> parts;
  };

  static std::optional<Packing> packing_of(const Value* value, const Node* group);
  static IValue pack(const Packing& packing, const torch::jit::Stack& results);

  torch::jit::Function& function_;
  GroupPtr group_;  ///< null if the interpreter is needed
  std::vector<size_t> arguments_;
  Packing packing_;
};

}  // namespace braid::fuser
