#pragma once

#include <set>
#include <string>
#include <unordered_set>

#include "fuser/graphs.h"

namespace braid::fuser {

/// The sides of branches that a working model is not expected to take: they raise, warn, serve
/// nested tensors, or need one of `absent_arguments` to be given. An op without a lowering on such
/// a side does not keep its branch out of a group. A call that does take it falls back.
std::unordered_set<const Block*> cold_sides(Graph& graph,
                                            const std::set<std::string>& absent_arguments);

}  // namespace braid::fuser
