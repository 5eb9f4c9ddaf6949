#include "engine/team.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include <pthread.h>

#include "engine/work/loop_work.h"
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

// Entering and leaving a parallel region whose threads are spinning takes 2 to 3 microseconds.
constexpr int64_t kWakeCycles = 8'000;
// Some tens of microseconds. After so long, the thread that is awaited may need this core.
constexpr int kSpinsBeforeYield = 2'000;

// A forked child inherits the pool's bookkeeping but not its threads, and would wait for them
// forever.
[[maybe_unused]] const int kForkHandler = pthread_atfork(
    [] {
      constexpr int kSoftPause = 1;
      omp_pause_resource_all(kSoftPause);
    },
    nullptr, nullptr);

/// Fetches the start of the next weights into L2, so that memory is not idle while a thread waits.
class ReadAhead {
 public:
  /// Turns to the first of the launches that streams.
  void aim(std::span<const Launch> launches, int thread, const Frame& frame) {
    for (const Launch& launch : launches.first(std::min(launches.size(), kLaunchesAhead))) {
      if (&launch == target_) return;
      const std::span<const std::byte> stream = launch.stream_of(thread, frame);
      if (stream.empty()) continue;
      target_ = &launch;
      left_ = stream.first(std::min(stream.size(), kMostBytes));
      return;
    }
    left_ = {};
  }

  /// False if there is nothing left to fetch.
  bool step() {
    if (left_.size() < kBytesInAStep) return false;
    for (size_t at = 0; at < kBytesInAStep; at += schedule::kCacheLine)
      __builtin_prefetch(&left_[at], /*write=*/0, /*into L2=*/2);
    left_ = left_.subspan(kBytesInAStep);
    return true;
  }

 private:
  static constexpr size_t kLaunchesAhead = 5;      // enough to see past an attention
  static constexpr size_t kMostBytes = 256 << 10;  // half of a small L2
  static constexpr size_t kBytesInAStep = 8 * schedule::kCacheLine;

  const Launch* target_ = nullptr;
  std::span<const std::byte> left_;
};

void relax(int spins) {
  if (spins >= kSpinsBeforeYield) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb");  // Most cores treat `yield` as no instruction at all.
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

  /// How far one thread has come.
  struct Member {
    int thread;
    int64_t tasks_before = 0;  ///< in all the launches that it has passed
    ReadAhead ahead;
  };

  void take_part(int thread) {
    const ScopedFloatMode as_the_caller(float_mode_);
    Frame frame = frame_;
    frame.scratch += thread * scratch_bytes_;
    Member member{thread};
    go_through(launches_, frame, member);
  }

  /// Like the next, false if the run is to stop.
  bool go_through(std::span<const Launch> launches, const Frame& frame, Member& member) {
    for (const Launch& launch : launches) {
      if (!is_finished(member.tasks_before)) {
        member.ahead.aim({&launch, launches.data() + launches.size()}, member.thread, frame);
        while (member.ahead.step() && !is_finished(member.tasks_before)) continue;
      }
      if (!wait_for(member.tasks_before)) return false;
      take_tasks(launch, frame, member);
      for (const LoopWork* loop : launch.team_loops()) {
        if (!go_round(*loop, frame, member)) return false;
      }
    }
    return true;
  }

  bool go_round(const LoopWork& loop, const Frame& frame, Member& member) {
    LoopWork::Arguments arguments;
    for (int64_t step = 0; step < loop.steps(); ++step) {
      if (!go_through(loop.body(), loop.frame_of(step, frame, arguments), member)) return false;
    }
    return true;
  }

  void take_tasks(const Launch& launch, const Frame& frame, Member& member) {
    const auto threads = static_cast<int>(cursors_.size());
    int64_t done = 0;
    if (!launch.is_serial()) {
      for (int i = 0; i < threads; ++i)
        done += drain((member.thread + i) % threads, launch, member.tasks_before, frame);
    } else if (member.thread == 0) {
      note(launch.run_tasks(frame));
      done = launch.tasks();
    }
    if (done > 0) finished_.value.fetch_add(done, std::memory_order_release);
    member.tasks_before += launch.tasks();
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

  bool is_finished(int64_t tasks) const {
    return finished_.value.load(std::memory_order_acquire) >= tasks;
  }

  /// False after a fault.
  bool wait_for(int64_t tasks) {
    for (int spins = 0; !is_finished(tasks) && faults_ == 0;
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

bool is_worth_a_team(int64_t cycles_saved) { return cycles_saved > kWakeCycles; }

uint32_t run_launches(std::span<const Launch> launches, const Frame& frame, int threads,
                      int64_t scratch_bytes) {
  if (threads == 1 || omp_in_parallel() != 0) return run_alone(launches, frame);
  return Team(launches, frame, threads, scratch_bytes).run();
}

void on_each_thread(int threads, std::function<void(int)> work) {
  GOMP_parallel([](void* f) { (*static_cast<decltype(work)*>(f))(omp_get_thread_num()); }, &work,
                threads, 0);
}

}  // namespace braid::engine
