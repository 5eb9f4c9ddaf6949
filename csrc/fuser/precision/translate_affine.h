#pragma once

#include "fuser/graphs.h"

namespace braid::fuser {

/// Replaces the quantise and dequantise ops of PT2E and torchao with Braid's own. Theirs are
/// written in Python, so this also lets a saved model run without those libraries.
void translate_affine_ops(Graph& graph);

}  // namespace braid::fuser
