#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/executable.h"
#include "runtime/results.h"
#include "runtime/scalar_program.h"
#include "runtime/signature.h"

namespace braid::runtime {

/// A call's working memory. A thread keeps one, so that a warm call allocates only its outputs.
struct Frame {
  Signature signature;
  std::vector<c10::IValue> registers;  ///< of the plan's ScalarProgram
  std::vector<int64_t> numbers;        ///< the bits of those that kernels read
  std::vector<c10::Storage> buffers;
  std::vector<void*> addresses;
  std::vector<c10::IValue> pieces;
};

/// What a group does for one kind of call: run kernels, or fall back for a reason.
struct Plan {
  /// Where an input of the IR is found.
  struct Slot {
    enum class Kind : uint8_t { Leaf, Register } kind;
    size_t index;
  };

  /// Whether two leaves are one tensor.
  struct Identity {
    size_t first;
    size_t second;
    bool holds;
  };

  struct Refusal {
    std::string reason;
    const torch::jit::Node* node = nullptr;
  };

  /// Leaves the frame's registers ready for `run`.
  bool suits(Frame& frame) const;

  /// Unless a kernel faults, replaces the last `input_count` values on the stack with the outputs.
  ir::Fault run(Frame& frame, torch::jit::Stack& stack, size_t input_count,
                engine::Observer* observer) const;

  // What a call must match.
  std::vector<int64_t> signature;
  ScalarProgram scalars;
  std::vector<Identity> identities;
  std::optional<std::vector<Overlap>> overlaps;  ///< if they matter

  std::optional<Refusal> refusal;

  // Without a refusal.
  std::vector<Slot> slots;
  std::vector<size_t> buffer_bytes;  ///< those that are not empty are the IR's outputs
  std::unique_ptr<engine::Executable> executable;  ///< null if there is nothing to compute
  bool writes_inputs = false;         ///< their memory, so that running twice is not harmless
  std::vector<size_t> bumped_leaves;  ///< once for each write, as eager counts versions
  std::vector<c10::Warning> warnings;
  Results results;
};

}  // namespace braid::runtime
