#pragma once

#include "runtime/planning/tape.h"

namespace braid::runtime {

/// A History, with the tensors that it speaks of.
struct PlannedHistory {
  History history;
  std::vector<ops::Tensor> saved;
  std::vector<ops::Tensor> variables;  ///< those that the group itself made require a gradient
  /// For a result that autograd must know to be a view: the tensor that it is a view of.
  std::unordered_map<const void*, ops::Tensor> bases;
};

/// Divides a forward walk's results among autograd nodes, so that autograd sees what it would in
/// eager: a result that feeds another is that one's source, and unrelated results share no node.
/// Throws Unsupported if the backward pass could not be compiled.
PlannedHistory describe_history(const Tape& tape, const StandIns& stand_ins);

}  // namespace braid::runtime
