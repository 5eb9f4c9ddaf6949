#pragma once

#include <optional>
#include <span>

#include "runtime/planning/stand_ins.h"

// A list's length is part of a plan, but a loop over time reads and fills lists as long as its
// input. So one element of a list may be a Sequence, which stands for any number of tensors.

namespace braid::runtime {

struct Sequence final : torch::CustomClassHolder {
  Sequence(ops::Tensor stacked, bool is_view) : stacked(std::move(stacked)), is_view(is_view) {}

  ops::Tensor stacked;  ///< its first axis runs over the tensors
  bool is_view;         ///< in eager too they are views of one tensor, as `unbind` gives
  bool is_reversed = false;
};

c10::IValue make_sequence(ops::Tensor stacked, bool is_view);

/// Null for anything else.
const Sequence* sequence_in(const c10::IValue& value);
/// Null unless the value is a list of nothing but one Sequence.
const Sequence* only_sequence_in(const c10::IValue& list);

/// Puts each Sequence's tensors in its place, which ties the plan to their number. Throws
/// Unsupported for one that a loop made.
void spell_out(const c10::IValue& list, StandIns& stand_ins);

/// Evaluates `unbind` of a free extent, and the ops that can take a list with a Sequence in it. For
/// any other node it gives nothing, and spells out the lists that the node reads.
std::optional<std::vector<c10::IValue>> evaluate_on_sequences(const torch::jit::Node* node,
                                                              std::span<const c10::IValue> inputs,
                                                              StandIns& stand_ins,
                                                              Variables& variables);

}  // namespace braid::runtime
