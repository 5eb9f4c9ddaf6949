#include "schedule/plan_memory.h"

#include <algorithm>
#include <map>
#include <utility>

#include "support/arithmetic.h"

namespace braid::schedule {
namespace {

constexpr int64_t kOverreadBytes = 256;  // a depthwise kernel's last panel, past the last buffer

/// First-fit allocation in a space that grows at its end.
class Heap {
 public:
  int64_t allocate(int64_t bytes) {
    auto hole = std::ranges::find_if(
        holes_, [&](const auto& h) { return h.second >= bytes || h.first + h.second == size_; });
    if (hole == holes_.end()) return std::exchange(size_, size_ + bytes);
    const auto [offset, room] = *hole;
    holes_.erase(hole);
    if (room > bytes) holes_.emplace(offset + bytes, room - bytes);
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    auto next = holes_.lower_bound(offset);
    if (next != holes_.end() && next->first == offset + bytes) {
      bytes += next->second;
      next = holes_.erase(next);
    }
    if (next != holes_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
      std::prev(next)->second += bytes;
    } else {
      holes_.emplace(offset, bytes);
    }
  }

  int64_t size() const { return size_; }

 private:
  std::map<int64_t, int64_t> holes_;  ///< offset to size
  int64_t size_ = 0;
};

int64_t bytes_of(const Buffer& buffer) {
  return round_up(buffer.length * ir::size_of(buffer.dtype), kCacheLine);
}

}  // namespace

void plan_memory(Schedule& schedule) {
  if (schedule.steps.empty()) return;
  const int64_t launches = schedule.steps.back().launch + 1;
  std::vector<std::vector<BufferId>> born(launches);
  std::vector<std::vector<BufferId>> dead(launches);
  std::vector<int64_t> last_use(schedule.buffers.size(), kNone);
  for (const Step& step : schedule.steps) {
    for (const auto& buffers : {reads_of(step), writes_of(step)}) {
      for (const BufferId buffer : buffers) {
        const BufferId storage = schedule.buffers[buffer].storage;
        if (schedule.buffers[storage].space != Buffer::Space::Arena) continue;
        if (last_use[storage] == kNone) born[step.launch].push_back(storage);
        last_use[storage] = step.launch;
      }
    }
  }

  Heap heap;
  for (int64_t launch = 0; launch < launches; ++launch) {
    for (const BufferId id : born[launch]) {
      schedule.buffers[id].slot = heap.allocate(bytes_of(schedule.buffers[id]));
      dead[last_use[id]].push_back(id);
    }
    for (const BufferId id : dead[launch])
      heap.release(schedule.buffers[id].slot, bytes_of(schedule.buffers[id]));
  }
  schedule.arena_bytes = heap.size() > 0 ? heap.size() + kOverreadBytes : 0;
}

}  // namespace braid::schedule
