#pragma once

#include <span>
#include <vector>

#include <ATen/core/ivalue.h>

#include "runtime/subgraph.h"

namespace braid::runtime {

/// The arguments of a backward plan, after the forward call's roots. Each is a list. As arguments
/// they are guarded like any others, so one cache serves all the autograd nodes of a group.
struct Request {
  enum Part : uint8_t {
    kResults,     ///< the ports that have gradients
    kGradients,   ///< one for each
    kSources,     ///< ports
    kWanted,      ///< for each source, whether its gradient is
    kSavedNames,  ///< the numbers of an OpResult for each saved tensor
    kSaved,
    kParts
  };
};

/// The same nodes, with the same origins. Its inputs are all the forward's roots, since attributes
/// may be assigned before it runs, and then a Request.
Subgraph backward_subgraph(const Subgraph& forward);

}  // namespace braid::runtime
