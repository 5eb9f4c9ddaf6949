#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <torch/csrc/jit/ir/ir.h>

namespace braid::runtime {

/// What is known of a group's graph before any call.
struct Subgraph {
  explicit Subgraph(std::shared_ptr<torch::jit::Graph> graph);

  /// What a plan fixes about a value that it reads afresh on each call.
  struct Use {
    bool is_held = false;     ///< it is the model's own, and no argument, so its sizes are fixed
    bool feeds_read = false;  ///< `int(x)` or the like may read its element, so that is fixed too
  };

  /// A value that each call supplies: an input of the graph, or an attribute of an earlier root.
  struct Root {
    size_t owner = 0;
    size_t slot = 0;
    Use use;
    std::string name;
  };

  /// A tensor that the graph holds as a constant, or inside one.
  struct Weight {
    c10::IValue tensor;
    Use use{.is_held = true};
  };

  std::shared_ptr<torch::jit::Graph> graph;
  size_t input_count;
  std::vector<Root> roots;  ///< the inputs come first
  std::unordered_map<const torch::jit::Value*, size_t> root_of;
  std::vector<Weight> weights;  ///< each once

  /// The nodes that are lowered. A node's place here is its origin number in the IR.
  std::vector<const torch::jit::Node*> origins;
  std::vector<std::string> origin_names;
  std::unordered_map<const torch::jit::Node*, int32_t> origin_of;

  int64_t op_count = 0;  ///< nodes at any depth, other than constants
  bool has_loops = false;
  bool takes_gradients = false;  ///< it calls `torch.autograd.grad` itself
  bool is_backward = false;      ///< its plans answer a Request, and give no outputs of the graph
};

}  // namespace braid::runtime
