#include "support/counters.h"

#include <array>
#include <atomic>

namespace braid {
namespace {

constexpr std::array kNames = {"kernels_compiled", "kernels_loaded", "kernel_launches",
                               "plans_built",      "group_calls",    "fallback_ops"};

std::array<std::atomic<int64_t>, kNames.size()> totals;

}  // namespace

void count(Counter counter, int64_t amount) {
  totals[static_cast<size_t>(counter)].fetch_add(amount, std::memory_order_relaxed);
}

std::map<std::string, int64_t> read_counters() {
  std::map<std::string, int64_t> values;
  for (size_t i = 0; i < kNames.size(); ++i) values[kNames[i]] = totals[i];
  return values;
}

void reset_counters() {
  for (auto& total : totals) total = 0;
}

}  // namespace braid
