#include "runtime/launch_observer.h"

#include <algorithm>

#include <fmt/ranges.h>

namespace braid::runtime {
namespace {

std::string launch_name(const std::vector<const engine::KernelInfo*>& kernels) {
  std::vector<std::string_view> names;
  for (const engine::KernelInfo* kernel : kernels)
    if (std::ranges::count(names, kernel->name) == 0) names.push_back(kernel->name);
  return fmt::format("braid::{}", fmt::join(names, "+"));
}

}  // namespace

void LaunchObserver::begin_launch(const std::vector<const engine::KernelInfo*>& kernels) {
  kernels_ = kernels;
  if (record_.emplace(at::RecordScope::FUNCTION).isActive()) record_->before(launch_name(kernels));
  start_ = std::chrono::steady_clock::now();
}

void LaunchObserver::end_launch() {
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  record_.reset();
  if (report_ == nullptr) return;
  for (const engine::KernelInfo* kernel : kernels_)
    seconds_[kernel] += elapsed.count() / static_cast<double>(kernels_.size());
}

LaunchObserver::~LaunchObserver() {
  for (const auto& [kernel, seconds] : seconds_) {
    KernelReport& added =
        report_->kernels.emplace_back(KernelReport{kernel->name, {}, kernel->launch, seconds});
    for (const int32_t origin : kernel->origins) added.nodes.push_back(subgraph_.origins[origin]);
  }
}

}  // namespace braid::runtime
