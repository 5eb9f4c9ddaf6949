#include "schedule/assign_launches.h"

#include <algorithm>

namespace braid::schedule {
namespace {

constexpr int64_t kEarlyBytes = 1 << 20;  // that steps moved back may add to a launch

int64_t arena_bytes_written(const Step& step, const Schedule& schedule) {
  int64_t bytes = 0;
  for (const BufferId id : writes_of(step)) {
    const Buffer& buffer = schedule.storage_of(id);
    if (buffer.space == Buffer::Space::Arena)
      bytes += buffer.length.typical() * ir::size_of(buffer.dtype);
  }
  return bytes;
}

}  // namespace

void assign_launches(Schedule& schedule) {
  constexpr int64_t kLookBack = 4;
  std::vector<Step>& steps = schedule.steps;
  const auto before = dependencies(schedule);
  std::vector<std::vector<size_t>> launches;
  std::vector<int64_t> early_bytes;

  for (size_t index = 0; index < steps.size(); ++index) {
    int64_t earliest = 0;
    for (const int32_t earlier : before[index])
      earliest = std::max(earliest, steps[earlier].launch + 1);

    const int64_t latest = std::ssize(launches) - 1;
    const int64_t bytes = arena_bytes_written(steps[index], schedule);
    int64_t launch = std::max(earliest, latest);
    while (launch > std::max(earliest, latest - kLookBack) &&
           early_bytes[launch - 1] + bytes <= kEarlyBytes) {
      early_bytes[--launch] += bytes;
    }
    if (launch > latest) {
      launches.emplace_back();
      early_bytes.push_back(0);
    }
    launches[launch].push_back(index);
    steps[index].launch = launch;
  }

  std::vector<Step> sorted;
  sorted.reserve(steps.size());
  for (const auto& launch : launches) {
    for (const size_t index : launch) sorted.push_back(std::move(steps[index]));
  }
  steps = std::move(sorted);
}

}  // namespace braid::schedule
