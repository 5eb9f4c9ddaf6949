#pragma once

#include "fuser/precision/constants.h"

namespace braid::fuser {

/// Writes torch.ao's quantised ops as float ops between braid::dequantize and braid::quantize, and
/// holds each quantised tensor as plain bytes. An op that is not translated gets a quantised copy.
/// `attribute` gives the packed weights that the graph reads from a module, if they are known.
/// Gives `graph` itself if it has no such ops, or if a copy could be told from its original.
GraphPtr translate_quantized_ops(const GraphPtr& graph, const Constants::Source& attribute = {});

}  // namespace braid::fuser
