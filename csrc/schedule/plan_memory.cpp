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

 private:
  std::map<int64_t, int64_t> holes_;  ///< offset to size
  int64_t size_ = 0;
};

int64_t bytes_of(const Buffer& buffer, int64_t length) {
  return round_up(std::max<int64_t>(length, 1) * ir::size_of(buffer.dtype), kCacheLine);
}

/// The temporaries that each launch is the first, and the last, to use.
struct Lifetimes {
  std::vector<std::vector<BufferId>> born;
  std::vector<std::vector<BufferId>> dead;
};

Lifetimes find_lifetimes(const Schedule& schedule) {
  const int64_t launches = schedule.steps.back().launch + 1;
  Lifetimes lifetimes{.born = std::vector<std::vector<BufferId>>(launches)};
  std::vector<int64_t> last_use(schedule.buffers.size(), kNone);
  for (const Step& step : schedule.steps) {
    for (const auto& buffers : {reads_of(step), writes_of(step)}) {
      for (const BufferId buffer : buffers) {
        const BufferId storage = schedule.buffers[buffer].storage;
        if (schedule.buffers[storage].space != Buffer::Space::Arena) continue;
        if (last_use[storage] == kNone) lifetimes.born[step.launch].push_back(storage);
        last_use[storage] = step.launch;
      }
    }
  }
  lifetimes.dead.resize(launches);
  for (BufferId id = 0; id < std::ssize(last_use); ++id) {
    if (last_use[id] != kNone) lifetimes.dead[last_use[id]].push_back(id);
  }
  return lifetimes;
}

}  // namespace

void plan_memory(Schedule& schedule) {
  if (schedule.steps.empty()) return;
  const auto typical_bytes = [&](BufferId id) {
    return bytes_of(schedule.buffers[id], schedule.buffers[id].length.typical());
  };
  const auto [born, dead] = find_lifetimes(schedule);
  Heap heap;
  std::vector<int64_t> offsets(schedule.buffers.size());
  std::vector<std::vector<BufferId>> above(schedule.buffers.size());
  std::map<int64_t, BufferId> live;
  for (size_t launch = 0; launch < born.size(); ++launch) {
    for (const BufferId id : born[launch]) {
      offsets[id] = heap.allocate(typical_bytes(id));
      // Its two neighbours are enough, since they are already in order with all the others.
      const auto place = live.emplace(offsets[id], id).first;
      if (place != live.begin()) above[id].push_back(std::prev(place)->second);
      if (std::next(place) != live.end()) above[std::next(place)->second].push_back(id);
      schedule.arena.push_back({id});
    }
    for (const BufferId id : dead[launch]) {
      heap.release(offsets[id], typical_bytes(id));
      live.erase(offsets[id]);
    }
  }
  for (Temporary& temporary : schedule.arena) temporary.above = std::move(above[temporary.buffer]);
  std::ranges::sort(schedule.arena, {},
                    [&](const Temporary& t) { return std::pair(offsets[t.buffer], t.buffer); });
}

int64_t place_temporaries(const Schedule& schedule, const ir::Binding& sizes,
                          std::span<int64_t> offsets) {
  const auto end_of = [&](BufferId id) {
    return offsets[id] + bytes_of(schedule.buffers[id], sizes[schedule.buffers[id].length]);
  };
  int64_t end = 0;
  for (const auto& [id, above] : schedule.arena) {
    offsets[id] = 0;
    for (const BufferId lower : above) offsets[id] = std::max(offsets[id], end_of(lower));
    end = std::max(end, end_of(id));
  }
  return end > 0 ? end + kOverreadBytes : 0;
}

}  // namespace braid::schedule
