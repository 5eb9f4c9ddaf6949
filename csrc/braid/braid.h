#pragma once

// Braid's C++ interface. It is installed as <braid/braid.h>; link with libbraid.so.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <braid/options.h>
#include <torch/csrc/jit/api/module.h>

namespace braid {

/// Forms groups in place. An executor that has already copied the graph is unaffected.
BRAID_API void fuse(torch::jit::Graph& graph, const Options& options = {});

/// Points `function` at a fused copy. Other handles of the same function stay as they are.
BRAID_API void fuse(torch::jit::StrongFunctionPtr& function, const Options& options = {});

/// Points `module` at one with the same attributes, whose methods are fused. Other instances of
/// its class stay as they are.
BRAID_API void fuse(torch::jit::Module& module, const Options& options = {});

/// A frozen, fused and saveable copy. Any number of threads may call it at once.
BRAID_API torch::jit::Module compile(const torch::jit::Module& module, const Options& options = {});

/// The same, with the scales of an integer `precision` taken from examples of `forward`'s
/// arguments.
BRAID_API torch::jit::Module compile(const torch::jit::Module& module, const Options& options,
                                     const std::vector<std::vector<c10::IValue>>& calibration);

/// The sizes from `least` to `most`, both included.
struct SizeRange {
  int64_t least;
  int64_t most;
  int64_t step = 1;
};

/// Gives a method's arguments, from one size out of each range.
using MakeInputs = std::function<std::vector<c10::IValue>(const std::vector<int64_t>& sizes)>;

/// Gets a fused module ready for every combination of sizes in the ranges, so that no such call
/// plans, compiles or waits. Call it on the thread that will make those calls, in their modes. The
/// module's state stays as it was.
BRAID_API void prepare(const torch::jit::Module& module, const MakeInputs& make_inputs,
                       const std::vector<SizeRange>& ranges, const std::string& method = "forward");

/// Makes TorchScript's executor fuse every graph that it optimises from now on.
BRAID_API void enable(const Options& options = {});
BRAID_API void disable();

/// Process-wide counters, such as "kernel_launches" and "fallback_ops".
BRAID_API std::map<std::string, int64_t> stats();
BRAID_API void reset_stats();

}  // namespace braid
