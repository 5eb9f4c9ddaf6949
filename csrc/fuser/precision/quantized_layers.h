#pragma once

// torch.ao's layers with packed weights, as float ops on dequantised weights. Each throws
// Untranslated if its weights are not known.

#include "fuser/precision/constants.h"
#include "fuser/precision/emitter.h"

namespace braid::fuser {

/// Whether the node packs the weights of a linear layer or a convolution.
bool is_prepack(const Node* node);

/// The linear layer or convolution `op` on the floats `x`. If the graph packs the weight itself,
/// `floats` dequantises it.
Value* packed_layer(const Emitter& e, const std::string& op, Value* x, Constants& constants,
                    const std::function<Value*(Value*)>& floats);

/// The input of a dynamic layer, after the trip through bytes that eager gives it.
Value* as_eager_rounds(const Emitter& e);

/// An LSTM, a GRU, or one cell of those or of a plain RNN.
std::vector<Value*> recurrent_layers(const Emitter& e, Constants& constants);

/// An embedding, or a bag of them.
Value* look_up(const Emitter& e, Constants& constants);

}  // namespace braid::fuser
