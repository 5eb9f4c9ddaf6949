#include "engine/launch.h"

#include <algorithm>
#include <cmath>

#include "engine/work/loop_work.h"

namespace braid::engine {
namespace {

// Between cores a cache line takes about 150 cycles. The count of finished tasks makes two such
// trips, and the first lines that a task reads from another core make the rest.
constexpr int64_t kBarrierCycles = 1'500;

std::vector<std::unique_ptr<Work>> clone(const std::vector<std::unique_ptr<Work>>& works) {
  std::vector<std::unique_ptr<Work>> copies;
  copies.reserve(works.size());
  for (const auto& work : works) copies.push_back(work->clone());
  return copies;
}

}  // namespace

Launch::Launch(std::vector<std::unique_ptr<Work>> works) {
  std::vector<std::unique_ptr<Work>> loops;
  for (std::unique_ptr<Work>& work : works) {
    const auto* loop = dynamic_cast<const LoopWork*>(work.get());
    if (loop != nullptr) loops_.push_back(loop);
    (loop != nullptr ? loops : works_).push_back(std::move(work));
  }
  std::ranges::move(loops, std::back_inserter(works_));
}

Launch::Launch(const Launch& other) : Launch(clone(other.works_)) {}

void Launch::bind(CallLayout& call) {
  cycles_ = 0;
  for (const auto& work : works_) {
    work->bind(call);
    cycles_ += work->cycles;
  }

  // A loop that is one task needs no barriers, which is best if there are loops for all threads.
  int64_t saved_in_loops = 0;
  for (const LoopWork* loop : loops_) saved_in_loops += loop->cycles_saved_by_team();
  cycles_saved_ = deal_out(works_.size(), call.threads());
  shares_loops_ = saved_in_loops > cycles_saved_;
  if (shares_loops_) {
    cycles_saved_ = saved_in_loops + deal_out(works_.size() - loops_.size(), call.threads());
  }
}

int64_t Launch::deal_out(size_t count, int64_t threads) {
  const std::span works = std::span(works_).first(count);
  int64_t total = 0;
  int64_t longest = 0;
  starts_.assign(1, 0);
  for (const auto& work : works) {
    starts_.push_back(starts_.back() + work->tasks);
    total += work->cycles;
    if (work->tasks > 0) longest = std::max(longest, work->cycles / work->tasks);
  }

  // A share ends at the task nearest to its part of the cycles.
  shares_.assign(1, 0);
  int64_t before = 0;
  for (size_t w = 0; w < works.size(); before += works[w++]->cycles) {
    const Work& work = *works[w];
    while (std::ssize(shares_) < threads) {
      const int64_t reach = total / threads * std::ssize(shares_) - before;
      if (reach >= work.cycles) break;
      const double part = static_cast<double>(reach) / static_cast<double>(work.cycles);
      shares_.push_back(starts_[w] + std::llround(part * static_cast<double>(work.tasks)));
    }
  }
  shares_.resize(threads + 1, tasks());

  const int64_t saved = total - std::max(total / threads, longest) - kBarrierCycles;
  is_serial_ = saved <= 0;
  return std::max<int64_t>(saved, 0);
}

int64_t Launch::scratch_bytes() const {
  int64_t bytes = 0;
  for (const auto& work : works_) bytes = std::max(bytes, work->scratch_bytes);
  return bytes;
}

uint32_t Launch::run(int64_t task, const Frame& frame) const {
  const size_t work = work_of(task);
  return works_[work]->run(task - starts_[work], frame);
}

std::span<const std::byte> Launch::stream_of(int thread, const Frame& frame) const {
  if (is_serial_ || share(thread).size() == 0) return {};
  const size_t work = work_of(shares_[thread]);
  return works_[work]->stream_from(shares_[thread] - starts_[work], frame);
}

uint32_t Launch::run_tasks(const Frame& frame) const {
  uint32_t faults = 0;
  for (size_t w = 0; w + 1 < starts_.size(); ++w) {
    const Work& work = *works_[w];
    for (int64_t task = 0; task < work.tasks; ++task) faults |= work.run(task, frame);
  }
  return faults;
}

uint32_t run_alone(std::span<const Launch> launches, const Frame& frame) {
  for (const Launch& launch : launches) {
    uint32_t faults = launch.run_tasks(frame);
    for (const LoopWork* loop : launch.team_loops()) faults |= loop->run(0, frame);
    if (faults != 0) return faults;
  }
  return 0;
}

}  // namespace braid::engine
