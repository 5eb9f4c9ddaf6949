#include "engine/team.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <thread>

#include <pthread.h>

#include "support/float_mode.h"

// The OpenMP runtime's own entry points: pragmas would tie Braid to one compiler's runtime, and it
// must be the one that torch loaded.
extern "C" {
// NOLINTNEXTLINE(readability-identifier-naming)
void GOMP_parallel(void (*function)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_thread_num();
int omp_in_parallel();
int omp_pause_resource_all(int kind);
}

namespace braid::engine {
namespace {

constexpr int64_t kBarrierCycles = 1'500;  // with the cache lines that change hands
constexpr int64_t kWakeCycles = 8'000;
constexpr int kSpinsBeforeYield = 2'000;

// A forked child inherits the pool's bookkeeping but not its threads, and would wait for them
// forever.
[[maybe_unused]] const int kForkHandler = pthread_atfork(
    [] {
      constexpr int kSoftPause = 1;
      omp_pause_resource_all(kSoftPause);
    },
    nullptr, nullptr);

void relax(int spins) {
  if (spins >= kSpinsBeforeYield) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/// Tasks are numbered through the whole plan, so no counter is ever reset. A launch is over when
/// its tasks are, not when every thread has turned up, so a thread that the system holds up delays
/// nobody.
class Team {
 public:
  Team(std::span<const Launch> launches, const Frame& frame, int threads, int64_t scratch_bytes)
      : launches_(launches), frame_(frame), scratch_bytes_(scratch_bytes), cursors_(threads) {}

  uint32_t run() {
    GOMP_parallel([](void* team) { static_cast<Team*>(team)->take_part(omp_get_thread_num()); },
                  this, cursors_.size(), 0);
    return faults_;
  }

 private:
  struct alignas(schedule::kCacheLine) Counter {
    std::atomic<int64_t> value{0};
  };

  void take_part(int thread) {
    const ScopedFloatMode as_the_caller(float_mode_);
    Frame frame = frame_;
    frame.scratch += thread * scratch_bytes_;
    const auto threads = static_cast<int>(cursors_.size());
    int64_t first = 0;
    for (const Launch& launch : launches_) {
      int64_t done = 0;
      if (!launch.is_serial()) {
        for (int i = 0; i < threads; ++i)
          done += drain((thread + i) % threads, launch, first, frame);
      } else if (thread == 0) {
        note(launch.run_all(frame));
        done = launch.tasks();
      }
      if (done > 0) finished_.value.fetch_add(done, std::memory_order_release);
      first += launch.tasks();
      if (&launch == &launches_.back() || !wait_for(first)) return;
    }
  }

  /// Runs what is left of one thread's share.
  int64_t drain(int owner, const Launch& launch, int64_t first, const Frame& frame) {
    const Range share = launch.share(owner) + first;
    std::atomic<int64_t>& cursor = cursors_[owner].value;
    int64_t done = 0;
    for (int64_t seen = cursor.load(std::memory_order_relaxed);;) {
      const int64_t task = std::max(seen, share.begin);
      if (task >= share.end) return done;
      if (!cursor.compare_exchange_weak(seen, task + 1, std::memory_order_relaxed)) continue;
      note(launch.run(task - first, frame));
      seen = task + 1;
      ++done;
    }
  }

  void note(uint32_t faults) {
    if (faults != 0) faults_.fetch_or(faults, std::memory_order_relaxed);
  }

  /// False if the run is to stop.
  bool wait_for(int64_t tasks) {
    for (int spins = 0; finished_.value.load(std::memory_order_acquire) < tasks && faults_ == 0;
         spins += spins < kSpinsBeforeYield ? 1 : 0)
      relax(spins);
    return faults_ == 0;
  }

  std::span<const Launch> launches_;
  Frame frame_;
  int64_t scratch_bytes_;
  FloatMode float_mode_ = current_float_mode();  ///< any thread may run any task, so all share it
  std::vector<Counter> cursors_;
  std::atomic<uint32_t> faults_{0};
  Counter finished_;
};

}  // namespace

Launch::Launch(std::vector<std::unique_ptr<Work>> works, int threads) : works_(std::move(works)) {
  int64_t total = 0;
  int64_t longest = 0;
  for (const auto& work : works_) {
    starts_.push_back(starts_.back() + work->tasks);
    total += work->cycles;
    longest = std::max(longest, work->cycles / work->tasks);
  }
  cycles_saved_ = std::max<int64_t>(total - std::max(total / threads, longest) - kBarrierCycles, 0);

  // A share ends at the task nearest to its part of the cycles.
  shares_.push_back(0);
  int64_t before = 0;
  for (size_t w = 0; w < works_.size(); before += works_[w++]->cycles) {
    const Work& work = *works_[w];
    while (std::ssize(shares_) < threads) {
      const int64_t reach = total / threads * std::ssize(shares_) - before;
      if (reach >= work.cycles) break;
      const double part = static_cast<double>(reach) / static_cast<double>(work.cycles);
      shares_.push_back(starts_[w] + std::llround(part * static_cast<double>(work.tasks)));
    }
  }
  shares_.resize(threads + 1, tasks());
}

int64_t Launch::scratch_bytes() const {
  int64_t bytes = 0;
  for (const auto& work : works_) bytes = std::max(bytes, work->scratch_bytes);
  return bytes;
}

uint32_t Launch::run(int64_t task, const Frame& frame) const {
  const auto work = std::ranges::upper_bound(starts_, task) - starts_.begin() - 1;
  return works_[work]->run(task - starts_[work], frame);
}

uint32_t Launch::run_all(const Frame& frame) const {
  uint32_t faults = 0;
  for (const auto& work : works_) {
    for (int64_t task = 0; task < work->tasks; ++task) faults |= work->run(task, frame);
  }
  return faults;
}

bool is_worth_a_team(std::span<const Launch> launches) {
  int64_t saved = 0;
  for (const Launch& launch : launches) saved += launch.cycles_saved();
  return saved > kWakeCycles;
}

uint32_t run_launches(std::span<const Launch> launches, const Frame& frame, int threads,
                      int64_t scratch_bytes) {
  if (threads > 1 && omp_in_parallel() == 0)
    return Team(launches, frame, threads, scratch_bytes).run();
  for (const Launch& launch : launches) {
    if (const uint32_t faults = launch.run_all(frame)) return faults;
  }
  return 0;
}

}  // namespace braid::engine
