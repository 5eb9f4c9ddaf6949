#pragma once

#include <functional>
#include <string>

#include <braid/braid.h>

#include "fuser/graphs.h"
#include "runtime/judge.h"
#include "support/compile_options.h"

namespace braid::fuser {

class Quantizer;
class SharedGroup;
struct Settings;

/// The shape of the groups. The defaults give the fastest; another front end may owe its users
/// others.
struct BRAID_API GroupPolicy {
  std::string kind = "braid::FusionGroup";  ///< one that `register_group_kind` has been given
  bool attributes_go_inside = false;        ///< a group takes the module, and reads its weights
  bool host_nodes_go_inside = false;        ///< size arithmetic needs a group, as tensor work does
  bool views_are_work = false;              ///< views alone are worth a group anywhere
  bool copies_count = false;                ///< constants count towards `min_group_size`
};

/// Where another front end adds steps of its own. Any may be empty.
struct BRAID_API Hooks {
  using Call = void (*)(SharedGroup&, torch::jit::Stack&);

  std::function<void(Graph&)> before;  ///< sees the graph as it was given
  /// Changes the inlined graph, unless `start_index` or `end_index` leaves out some of its nodes.
  std::function<void(Graph&, const Settings&)> rewrite;
  std::function<void(Graph&)> after;  ///< sees the fused graph
  Call call = nullptr;                ///< runs in place of each call of a group; it is not saved
};

/// Everything that steers the pass.
struct BRAID_API Settings : Options {
  Rounding rounding = Rounding::None;
  GroupPolicy policy;
  Hooks hooks;
  bool warns_if_idle = true;             ///< off for a graph that is only a part of a model
  std::shared_ptr<Quantizer> quantizer;  ///< if several graphs share one
  /// Arguments that the example call leaves out. What runs only when they are given is cold.
  std::set<std::string> absent_arguments;
  std::function<runtime::Support(const Node*)> judge;  ///< the op table's verdict if empty

  /// Makes a node supported exactly when its kind is listed, whether or not it can be compiled.
  void support_exactly(std::set<std::string> kinds);

  CompileOptions compile_options() const;
  /// Whether the options say which kinds may fuse. A rewrite that replaces nodes would defeat that.
  bool picks_kinds() const { return only || judge || !block.empty(); }
  /// Translating replaces nodes, so it is left out if the options pick nodes by kind or by place.
  bool translates_quantized_ops() const;
};

/// The default settings, whose groups have these options.
Settings settings_from(const CompileOptions& options);

/// Throws std::invalid_argument for a size or index out of range, a kind that torch lacks, or an
/// unknown precision.
BRAID_API Settings checked_settings(const Options& options);

}  // namespace braid::fuser
