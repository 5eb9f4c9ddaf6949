#pragma once

#include <string>
#include <vector>

#include "fuser/settings.h"
#include "runtime/group.h"

namespace braid::fuser {

/// What became of a graph's nodes, in terms of the graph without its groups.
struct BRAID_API Explanation {
  struct Kernel {
    std::string name;
    size_t group;
    int64_t launch;      ///< within its group
    int64_t calls = 0;   ///< more than one in a loop
    double seconds = 0;  ///< over all calls
    std::vector<Node*> nodes;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };
  struct Plan {
    size_t group;
    std::vector<std::string> free_sizes;
    std::string cause;

    bool operator==(const Plan&) const = default;
  };
  struct Unfused {
    Node* node;
    std::string reason;
    std::string source;
    std::optional<size_t> group;  ///< the one that fell back, if this is a fallback
  };

  GraphPtr graph;
  std::vector<std::vector<Node*>> groups;  ///< without constants
  std::vector<Plan> plans;                 ///< that served the call
  std::vector<Kernel> kernels;
  std::vector<Unfused> unfused;
};

/// Explains a graph that was fused with `settings`. `run` must call it, on this thread.
BRAID_API Explanation explain(Graph& fused, const Settings& settings,
                              const std::function<void()>& run);

/// Whether the graph holds a group, at any depth.
BRAID_API bool has_groups(Graph& graph);

}  // namespace braid::fuser
