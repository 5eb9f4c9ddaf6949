#pragma once

#include <unordered_map>

#include <torch/library.h>

#include "fuser/modules/modules.h"

// A compiled module owns its weights, so it can store them as the kernels read them, and
// needs no packed copy. `braid::unpack_panels` turns [panels, taps..., inputs, width] back into
// [outputs, inputs, taps...].
// Saved files name it. On a CPU that wants another width, plans pack a copy as they do of any
// weight.
namespace braid::fuser {

void define_panel_ops(torch::Library& library);

bool unpacks_panels(const Node* node);

/// Whether the module, or one within it, has been compiled with panels.
bool holds_panels(const Module& module);

/// Puts each weight back in the place of its panels.
void unpack_all_panels(Graph& graph);

class PanelPacker {
 public:
  /// It packs only this module's attributes, to which nothing else may refer.
  explicit PanelPacker(const Module& module);

  void pack(Graph& graph);

 private:
  /// For each weight, its panels once there are any.
  std::unordered_map<const c10::TensorImpl*, at::Tensor> own_;
};

}  // namespace braid::fuser
