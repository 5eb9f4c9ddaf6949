#pragma once

#include <torch/library.h>

#include "fuser/graphs.h"

// Kernels have no complex numbers. But a model seldom keeps those of `stft` for long, or makes
// those of `istft` long before, so both can be written in real ops: `braid::stft` gives pairs of a
// real and an imaginary part, and `braid::istft` takes the two parts. Saved files name these ops.
namespace braid::fuser {

void define_spectrogram_ops(torch::Library& library);

/// Rewrites each `stft` and `istft` whose complex tensor nothing else needs.
void make_spectrograms_real(Graph& graph);

}  // namespace braid::fuser
