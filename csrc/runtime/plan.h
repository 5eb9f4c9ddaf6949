#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <variant>
#include <vector>

#include "engine/executable.h"
#include "runtime/gradients/history.h"
#include "runtime/op_shapes.h"
#include "runtime/results.h"
#include "runtime/scalar_program.h"
#include "runtime/signature.h"

namespace braid::runtime {

/// What a call must have in common with the one that a plan was made for.
struct Guards {
  /// Whether two leaves are one tensor.
  struct Identity {
    size_t first;
    size_t second;
    bool holds;
  };

  /// Checks all but the call's extents and scalars, which is a BoundPlan's job.
  bool admit_kind(Signature& call) const;

  Modes modes;
  std::vector<int64_t> words;
  std::vector<Identity> identities;
  std::optional<std::vector<Overlap>> overlaps;  ///< if they matter

  std::unique_ptr<ir::Symbols> symbols = std::make_unique<ir::Symbols>();
  size_t extent_count = 0;  ///< of the symbols, those that the signature gives values to
  ScalarProgram scalars;    ///< gives values to the others
};

/// Why a group cannot run as one computation.
struct Refusal {
  std::string reason;
  const torch::jit::Node* node = nullptr;  ///< if one is to blame
  bool needs_extent = false;               ///< and then the node can be compiled
};

/// A group's work as kernels, with the way from the call's arguments to theirs and back.
struct Computation {
  /// Where an input of the IR is found.
  struct Slot {
    enum class Kind : uint8_t { Leaf, Register } kind;
    size_t index;
  };

  std::vector<Slot> slots;
  std::vector<ir::Size> buffer_bytes;  ///< those that are not empty are the IR's outputs
  std::unique_ptr<engine::Executable> executable;  ///< null if there is nothing to compute
  std::vector<size_t> written_leaves;
  std::vector<size_t> bumped_leaves;  ///< once for each write, as eager counts versions
  bool needs_undo_log = false;        ///< it writes to leaves, and a kernel may fault
  std::vector<c10::Warning> warnings;
  Results results;
  std::shared_ptr<const History> history;  ///< null if no result gets an autograd node
  std::unordered_set<size_t> read_leaves;  ///< only a backward plan says
  std::unordered_map<const torch::jit::Node*, OpShapes<ir::Shape>> shapes;  ///< for reports
};

/// What a group does for one kind of call, at all the sizes that meet its guards.
struct Plan {
  /// Such as "32 <= x.size(1) <= 127", for each symbol that guards have not tied down.
  std::vector<std::string> free_sizes() const;

  Guards guards;
  std::variant<Computation, Refusal> action;
  std::string cause;  ///< why the plan in use before it did not do; empty for a group's first
};

}  // namespace braid::runtime
