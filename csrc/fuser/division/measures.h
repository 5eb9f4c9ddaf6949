#pragma once

#include "fuser/graphs.h"

// An op whose result has an extent that depends on data becomes three nodes:
//
//   %measure : Tensor = braid::measure(%mask, %kind)
//   %extent : int = aten::Int(%measure)
//   %result = braid_measured::masked_select(%x, %mask, %extent)
//
// The first and the last can be compiled. They exist only while a model runs, and are never saved.
namespace braid::fuser {

/// Whether the graph alone shows that the node has such an extent.
bool surely_needs_extent(const Node* node);

/// Replaces the node with those three, which take its attributes, and returns the second.
Node* measure_before(Node* node);

}  // namespace braid::fuser
