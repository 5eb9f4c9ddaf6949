#pragma once

#include <braid/braid.h>

#include "runtime/group.h"

namespace braid::fuser {

using Shapes = runtime::OpShapes<std::vector<int64_t>>;

/// What ran during some call, and for how long.
struct BRAID_API Recording {
  /// One that TorchScript's interpreter called, with all that it called in turn.
  struct Op {
    std::string kind;
    torch::jit::SourceRange source;  ///< of the node that was running
    Shapes shapes;
    double seconds = 0;
  };

  std::vector<runtime::CallReport> calls;
  std::vector<Op> ops;
  double seconds = 0;  ///< of the whole, less what recording it took
};

/// Sees only this thread.
BRAID_API Recording record(const std::function<void()>& run);

}  // namespace braid::fuser
