#pragma once

// Braid's C++ interface. It is installed as <braid/braid.h>; link with libbraid.so.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include <torch/csrc/jit/api/module.h>

#define BRAID_API __attribute__((visibility("default")))

namespace braid {

/// Kinds are qualified, such as "aten::add". Invalid options throw std::invalid_argument.
struct BRAID_API Options {
  std::optional<std::set<std::string>> only;  ///< the kinds that may fuse
  std::set<std::string> block;                ///< the kinds that may not
  int64_t min_group_size = 1;                 ///< in nodes, constants apart
  std::optional<int64_t> max_group_size;
  int64_t start_index = 0;  ///< only top-level nodes in [start_index, end_index) may fuse
  std::optional<int64_t> end_index;
  bool strict = false;   ///< raise where a group would fall back to the original ops
  bool winograd = true;  ///< let 3x3 convolutions use Winograd's algorithm
};

/// Forms groups in place. An executor that has already copied the graph is unaffected.
BRAID_API void fuse(torch::jit::Graph& graph, const Options& options = {});

/// Points `function` at a fused copy. Other handles of the same function stay as they are.
BRAID_API void fuse(torch::jit::StrongFunctionPtr& function, const Options& options = {});

/// Points `module` at one with the same attributes, whose methods are fused. Other instances of
/// its class stay as they are.
BRAID_API void fuse(torch::jit::Module& module, const Options& options = {});

/// A frozen, fused and saveable copy. Any number of threads may call it at once.
BRAID_API torch::jit::Module compile(const torch::jit::Module& module, const Options& options = {});

/// Makes TorchScript's executor fuse every graph that it optimises from now on.
BRAID_API void enable(const Options& options = {});
BRAID_API void disable();

/// Process-wide counters, such as "kernel_launches" and "fallback_ops".
BRAID_API std::map<std::string, int64_t> stats();
BRAID_API void reset_stats();

}  // namespace braid
