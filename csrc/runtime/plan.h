#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/executable.h"
#include "runtime/results.h"
#include "runtime/scalar_program.h"
#include "runtime/signature.h"
#include "runtime/undo_log.h"

namespace braid::runtime {

/// A call's working memory. A thread keeps one, so that a warm call allocates only its outputs.
struct CallState {
  Signature signature;
  std::vector<c10::IValue> registers;  ///< of the plan's ScalarProgram
  std::vector<int64_t> numbers;        ///< the bits of the registers that kernels read
  std::vector<c10::Storage> buffers;   ///< for the outputs
  std::vector<void*> addresses;        ///< of the IR's inputs, and then of its outputs
  std::vector<c10::IValue> items;      ///< of the plan's Results
  UndoLog undo_log;
};

/// What a call must have in common with the one that a plan was made for.
struct Guards {
  /// Whether two leaves are one tensor.
  struct Identity {
    size_t first;
    size_t second;
    bool holds;
  };

  /// Leaves the call's registers ready for the plan's computation.
  bool admit(CallState& call) const;

  Modes modes;
  std::vector<int64_t> signature;
  ScalarProgram scalars;
  std::vector<Identity> identities;
  std::optional<std::vector<Overlap>> overlaps;  ///< if they matter
};

/// Why a group runs its original ops.
struct Refusal {
  std::string reason;
  const torch::jit::Node* node = nullptr;  ///< if one is to blame
};

/// A group's work as kernels, with the way from the call's arguments to theirs and back.
struct Computation {
  /// Where an input of the IR is found.
  struct Slot {
    enum class Kind : uint8_t { Leaf, Register } kind;
    size_t index;
  };

  /// Replaces the last `input_count` values on the stack with the outputs. If a kernel meets a bad
  /// index or a zero divisor, it returns false with all as it was, so that the original ops can
  /// raise eager's error. Where it cannot take its writes back, it raises a shorter one itself.
  bool run(CallState& call, torch::jit::Stack& stack, size_t input_count,
           engine::Observer* observer) const;

  std::vector<Slot> slots;
  std::vector<size_t> buffer_bytes;  ///< those that are not empty are the IR's outputs
  std::unique_ptr<engine::Executable> executable;  ///< null if there is nothing to compute
  std::vector<size_t> written_leaves;
  std::vector<size_t> bumped_leaves;  ///< once for each write, as eager counts versions
  bool needs_undo_log = false;        ///< it writes to leaves, and a kernel may fault
  std::vector<c10::Warning> warnings;
  Results results;
};

/// What a group does for one kind of call.
struct Plan {
  Guards guards;
  std::variant<Computation, Refusal> action;
};

}  // namespace braid::runtime
