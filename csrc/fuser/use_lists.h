#pragma once

#include "fuser/graphs.h"

// Torch searches a value's list of uses whenever one use changes, which is quadratic for a constant
// that every node shares. These edits take linear time by writing to those lists, which torch keeps
// private. Nothing else in Braid does.
namespace braid::fuser {

/// Destroys every node, in order. A graph's destructor goes in hash order, which scatters the heap
/// and slows all that follows.
void clear_body(Graph& graph);

/// Gives each node a new first input, which must be none of the present inputs of any of them.
void prepend_inputs(const FlatMap<Node*, Value*>& inputs);

}  // namespace braid::fuser
