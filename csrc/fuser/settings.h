#pragma once

#include <functional>
#include <string>
#include <vector>

#include <braid/braid.h>

#include "fuser/graphs.h"
#include "runtime/support.h"

namespace braid::fuser {

/// The switches of torch_glow that have no counterpart in Options.
struct BRAID_API GlowSettings {
  /// Names the nodes glow::FusionGroup, moves attribute reads and size arithmetic inside, and
  /// counts constants towards min_group_size.
  bool groups = false;
  bool half_precision = false;
  bool clip_half = false;
  bool remove_mutation = false;
  bool print_indices = false;
  bool log_inventory = false;
  bool compare = false;
};

/// Everything that steers the pass.
struct BRAID_API Settings : Options {
  GlowSettings glow;
  /// Arguments that the example call leaves out. What runs only when they are given is cold.
  std::set<std::string> absent_arguments;
  std::function<runtime::Support(const Node*)> judge;  ///< the op table's verdict if empty

  /// Makes a node supported exactly when its kind is listed, whether or not it can be compiled.
  void support_exactly(std::set<std::string> kinds);
};

/// Throws std::invalid_argument for a size or index out of range, or a kind that torch lacks.
BRAID_API Settings checked_settings(const Options& options);

/// "; did you mean 'a' or 'b'?" for the candidates nearest to `word`, or nothing if none is near.
BRAID_API std::string suggestion(const std::string& word,
                                 const std::vector<std::string>& candidates);

}  // namespace braid::fuser
