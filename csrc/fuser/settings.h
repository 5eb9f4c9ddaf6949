#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fuser/braid.h"
#include "fuser/graphs.h"
#include "runtime/support.h"

namespace braid::fuser {

/// The user's options, and the switches that only torch_glow and the tests turn.
struct BRAID_API Settings : Options {
  /// Names the nodes glow::FusionGroup, and moves attribute reads and size arithmetic inside.
  bool glow = false;
  bool half_precision = false;
  bool clip_half = false;
  std::function<runtime::Support(const Node*)> judge;  ///< the op table's verdict if empty
};

/// Throws std::invalid_argument for a size or index out of range, or a kind that torch lacks.
BRAID_API Settings checked_settings(const Options& options);

/// "; did you mean 'a' or 'b'?" for the candidates nearest to `word`, or nothing if none is near.
BRAID_API std::string suggestion(const std::string& word,
                                 const std::vector<std::string>& candidates);

}  // namespace braid::fuser
