#pragma once

#include <string>
#include <vector>

#include "fuser/explain/recording.h"
#include "fuser/settings.h"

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
    schedule::Cost cost;              ///< over all calls
    std::vector<std::string> layers;  ///< several if it joins their products
    std::vector<int64_t> input_shape;
    std::vector<std::vector<int64_t>> output_shapes;  ///< one for each of the layers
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
    bool is_whole_group = false;  ///< all of that group fell back, and not only the node
    int64_t calls = 0;            ///< of PyTorch's ops; none for work on numbers and lists
    double seconds = 0;
    Shapes shapes;
  };

  GraphPtr graph;
  std::vector<std::vector<Node*>> groups;  ///< without constants
  std::vector<Plan> plans;                 ///< that served the call
  std::vector<Kernel> kernels;
  std::vector<Unfused> unfused;
};

/// Explains a graph that was fused with `settings`, as it ran in `recording`.
BRAID_API Explanation explain(Graph& fused, const Settings& settings, const Recording& recording);

/// Whether the graph holds a group, at any depth.
BRAID_API bool has_groups(Graph& graph);

}  // namespace braid::fuser
