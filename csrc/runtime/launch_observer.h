#pragma once

#include <optional>

#include <ATen/record_function.h>

#include "engine/executable.h"
#include "runtime/bound_plan.h"
#include "runtime/group.h"
#include "runtime/subgraph.h"
#include "support/stopwatch.h"

namespace braid::runtime {

/// Shows each launch to torch's profiler, and adds its kernels to `report` unless that is null.
class LaunchObserver final : public engine::Observer {
 public:
  LaunchObserver(const Subgraph& subgraph, const BoundPlan& plan, CallReport* report)
      : subgraph_(subgraph), plan_(plan), report_(report) {}

  LaunchObserver(const LaunchObserver&) = delete;
  LaunchObserver& operator=(const LaunchObserver&) = delete;
  ~LaunchObserver() override;

  void begin_launch(const std::vector<const engine::KernelInfo*>& kernels) override;
  void end_launch() override;

 private:
  std::vector<KernelReport> report_kernels() const;
  KernelReport describe(const engine::KernelInfo& kernel) const;

  const Subgraph& subgraph_;
  const BoundPlan& plan_;
  CallReport* report_;
  std::vector<double> seconds_;  ///< of each launch so far
  std::optional<at::RecordFunction> record_;
  Stopwatch call_;
  Stopwatch launch_;
};

}  // namespace braid::runtime
