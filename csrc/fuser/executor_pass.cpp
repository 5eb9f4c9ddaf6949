#include "fuser/executor_pass.h"

#include <mutex>

#include <torch/csrc/jit/passes/pass_manager.h>
#include <torch/csrc/jit/runtime/graph_executor.h>

#include "fuser/fuse.h"

namespace braid::fuser {
namespace {

class ExecutorPass {
 public:
  // Torch reads its list of passes without a lock, so this one is added once and never removed.
  ExecutorPass() {
    torch::jit::registerPrePass([this](GraphPtr& graph) {
      if (const std::optional<Settings> settings = current()) fuse_in_place(*graph, *settings);
    });
  }

  // Braid needs no profile. Without profiling runs the pass sees the whole graph at the first
  // call, whether or not gradients are on.
  std::optional<Settings> set(std::optional<Settings> settings) {
    const std::lock_guard lock(mutex_);
    if (settings && !settings_) profiled_runs_ = torch::jit::getNumProfiledRuns().exchange(0);
    if (!settings && settings_) torch::jit::getNumProfiledRuns() = profiled_runs_;
    return std::exchange(settings_, std::move(settings));
  }

  std::optional<Settings> current() {
    const std::lock_guard lock(mutex_);
    return settings_;
  }

 private:
  std::mutex mutex_;
  std::optional<Settings> settings_;
  size_t profiled_runs_ = 0;
};

ExecutorPass& the_pass() {
  static auto* const pass = new ExecutorPass;  // outlives any thread that still compiles at exit
  return *pass;
}

}  // namespace

std::optional<Settings> set_executor_pass(std::optional<Settings> settings) {
  return the_pass().set(std::move(settings));
}

std::optional<Settings> executor_pass() { return the_pass().current(); }

}  // namespace braid::fuser
