#pragma once

#include <chrono>
#include <map>
#include <optional>

#include <ATen/record_function.h>

#include "engine/executable.h"
#include "runtime/group.h"
#include "runtime/subgraph.h"

namespace braid::runtime {

/// Shows each launch to torch's profiler, and adds its kernels to `report` unless that is null.
class LaunchObserver final : public engine::Observer {
 public:
  LaunchObserver(const Subgraph& subgraph, CallReport* report)
      : subgraph_(subgraph), report_(report) {}

  LaunchObserver(const LaunchObserver&) = delete;
  LaunchObserver& operator=(const LaunchObserver&) = delete;
  ~LaunchObserver() override;

  void begin_launch(const std::vector<const engine::KernelInfo*>& kernels) override;
  void end_launch() override;

 private:
  const Subgraph& subgraph_;
  CallReport* report_;
  std::vector<const engine::KernelInfo*> kernels_;
  std::map<const engine::KernelInfo*, double> seconds_;  ///< a kernel may span launches
  std::optional<at::RecordFunction> record_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace braid::runtime
