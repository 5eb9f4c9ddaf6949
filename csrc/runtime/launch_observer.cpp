#include "runtime/launch_observer.h"

#include <algorithm>
#include <map>
#include <numeric>

#include <fmt/ranges.h>

#include "codegen/host.h"
#include "schedule/schedule.h"

namespace braid::runtime {
namespace {

/// About what a core computes while it moves a byte to or from its L2 cache.
constexpr double kFlopsForAByte = 4;

std::string launch_name(const std::vector<const engine::KernelInfo*>& kernels) {
  std::vector<std::string_view> names;
  for (const engine::KernelInfo* kernel : kernels)
    if (std::ranges::count(names, kernel->name) == 0) names.push_back(kernel->name);
  return fmt::format("braid::{}", fmt::join(names, "+"));
}

/// Never zero, so that even a launch of empty steps can be shared out.
double effort(const schedule::Cost& cost) { return 1 + cost.flops + kFlopsForAByte * cost.bytes; }

}  // namespace

void LaunchObserver::begin_launch(const std::vector<const engine::KernelInfo*>& kernels) {
  if (record_.emplace(at::RecordScope::FUNCTION).isActive()) record_->before(launch_name(kernels));
  launch_ = {};
}

void LaunchObserver::end_launch() {
  seconds_.push_back(launch_.seconds());
  record_.reset();
}

LaunchObserver::~LaunchObserver() {
  if (report_ == nullptr || seconds_.empty()) return;
  report_->kernels = report_kernels();
  report_->observing_seconds = call_.seconds() - std::reduce(seconds_.begin(), seconds_.end());
}

std::vector<KernelReport> LaunchObserver::report_kernels() const {
  const engine::Executable& executable = *plan_.computation().executable;
  const schedule::Schedule& schedule = executable.schedule();
  std::vector<schedule::Cost> costs;
  std::vector<double> efforts(seconds_.size());
  for (const schedule::Step& step : schedule.steps) {
    if (step.launch == std::ssize(seconds_)) break;  // the one before it met a fault
    costs.push_back(cost_of(step, schedule, codegen::host_target(), plan_.sizes()));
    efforts[step.launch] += effort(costs.back());
  }

  std::map<size_t, KernelReport> kernels;
  for (size_t step = 0; step < costs.size(); ++step) {
    const size_t place = executable.kernel_of(step);
    if (!kernels.contains(place)) kernels[place] = describe(executable.kernels()[place]);
    const int64_t launch = schedule.steps[step].launch;
    kernels[place].seconds += seconds_[launch] * effort(costs[step]) / efforts[launch];
    kernels[place].cost += costs[step];
  }
  return c10::fmap(kernels, [](const auto& entry) { return entry.second; });
}

KernelReport LaunchObserver::describe(const engine::KernelInfo& kernel) const {
  const auto values = [&](const ir::Shape& shape) {
    return c10::fmap(shape, [&](const ir::Size& size) { return plan_.sizes()[size]; });
  };
  const auto& shapes = plan_.computation().shapes;
  KernelReport report{.name = kernel.name, .launch = kernel.launch};
  for (const int32_t origin : kernel.origins) {
    report.nodes.push_back(subgraph_.origins[origin]);
    report.shapes.emplace_back();
    if (const auto found = shapes.find(report.nodes.back()); found != shapes.end())
      report.shapes.back() = {values(found->second.input), values(found->second.result)};
  }
  return report;
}

}  // namespace braid::runtime
