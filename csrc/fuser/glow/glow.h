#pragma once

#include "fuser/settings.h"

// What only torch_glow asks for, in terms of the fuser's policies and hooks.
namespace braid::fuser {

constexpr const char* kGlowGroupKind = "glow::FusionGroup";

/// The switches of torch_glow that have no counterpart in Options.
struct BRAID_API GlowSwitches {
  bool glow_groups = false;  ///< whether groups get the name and the members that Glow gave them
  bool convert_to_fp16 = false;
  bool clip_fp16 = false;
  bool remove_mutation = false;
  bool print_indices = false;
  bool log_inventory = false;
  bool compare = false;
};

/// The options are not checked: Glow lets a blocklist name kinds that torch lacks.
BRAID_API Settings glow_settings(const Options& options, const GlowSwitches& switches);

}  // namespace braid::fuser
