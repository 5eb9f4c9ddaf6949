#include "schedule/loops/fuse_nests.h"

#include <algorithm>
#include <set>
#include <utility>

#include "schedule/loops/merge_nests.h"

namespace braid::schedule {
namespace {

constexpr int64_t kMaxExprs = 192;   // two nests that lowering filled to its limit
constexpr int64_t kMaxStreams = 20;  // the 32 that an L2 prefetcher tracks, with room to spare
constexpr int64_t kMaxUnrelatedStreams = 4;  // more gain nothing from sharing a loop
constexpr int32_t kLookBack = 12;            // steps, so that the pass takes linear time

int64_t streams(const Nest& nest) {
  return std::ranges::count_if(nest.accesses,
                               [&](const Access& a) { return !same(nest.footprint(a), 1); });
}

/// Whether the nests walk some buffer together, as opposed to sharing a bias or a scalar.
bool share_a_stream(const Nest& a, const Nest& b, const Schedule& schedule) {
  const int64_t smaller = std::min(a.iterations().typical(), b.iterations().typical());
  return std::ranges::any_of(a.accesses, [&](const Access& x) {
    return x.buffer != kNone && a.footprint(x).typical() >= smaller &&
           std::ranges::any_of(b.accesses, [&](const Access& y) {
             return y.buffer != kNone &&
                    schedule.buffers[x.buffer].storage == schedule.buffers[y.buffer].storage;
           });
  });
}

class Fuser {
 public:
  explicit Fuser(Schedule& schedule)
      : schedule_(schedule),
        steps_(schedule.steps),
        readers_(count_readers(schedule)),
        before_(steps_.size()),
        after_(steps_.size()),
        merged_away_(steps_.size()) {
    const auto edges = dependencies(schedule);
    for (int32_t step = 0; step < std::ssize(steps_); ++step) {
      for (const int32_t earlier : edges[step]) link(earlier, step);
    }
  }

  void run() {
    for (int32_t step = 0; step < std::ssize(steps_); ++step) {
      // Nothing moves across a product: that would keep buffers alive through a model's layers.
      if (!std::holds_alternative<Nest>(steps_[step].work)) {
        recent_.clear();
        continue;
      }
      recent_.push_back(step);
      for (int32_t current = step; current != kNone;) current = merge_backwards(current);
      if (std::ssize(recent_) > kLookBack) recent_.erase(recent_.begin());
    }
    erase_steps(steps_, merged_away_);
  }

 private:
  const Nest& nest(int32_t step) const { return std::get<Nest>(steps_[step].work); }

  void link(int32_t earlier, int32_t later) {
    before_[later].insert(earlier);
    after_[earlier].insert(later);
  }

  /// Returns where the merged nest is, or kNone. Producers are tried before the rest.
  int32_t merge_backwards(int32_t second) {
    for (const bool producers : {true, false}) {
      for (auto it = recent_.rbegin(); it != recent_.rend(); ++it) {
        const int32_t first = *it;
        if (first >= second || before_[second].contains(first) != producers) continue;
        const bool can_hoist = before_[second].empty() || *before_[second].rbegin() <= first;
        const bool can_sink = after_[first].empty() || *after_[first].begin() >= second;
        if (!(can_hoist || can_sink) || !is_worthwhile(nest(first), nest(second), producers))
          continue;
        const int32_t place = can_hoist ? first : second;
        if (merge(first, second, place)) return place;
      }
    }
    return kNone;
  }

  bool reads_a_product(const Nest& n) const {
    return std::ranges::any_of(n.accesses, [&](const Access& access) {
      return access.buffer != kNone && schedule_.buffers[access.buffer].is_product;
    });
  }

  bool read_the_same_product(const Nest& a, const Nest& b) const {
    return std::ranges::any_of(a.accesses, [&](const Access& access) {
      return access.buffer != kNone && schedule_.buffers[access.buffer].is_product &&
             b.loads(access.buffer);
    });
  }

  bool is_worthwhile(const Nest& first, const Nest& second, bool dependent) const {
    // Work on a product is better done as its epilogue than in a walk down columns.
    const bool walks_columns = second.reduces() && !second.loops.back().is_reduced();
    if (walks_columns && !first.reduces() && reads_a_product(first)) return false;
    if (dependent) return true;
    if (reads_a_product(first) != reads_a_product(second)) return false;
    // A nest can be the epilogue of one product only.
    if (reads_a_product(first) && !read_the_same_product(first, second)) return false;
    return share_a_stream(first, second, schedule_) ||
           (!first.reduces() && !second.reduces() && !reads_a_product(first) &&
            same(first.extents(), second.extents()) &&
            streams(first) + streams(second) <= kMaxUnrelatedStreams);
  }

  bool merge(int32_t first, int32_t second, int32_t place) {
    std::optional<Nest> both = merge_nests(nest(first), nest(second), schedule_);
    if (!both) return false;

    const auto recount = [&](const Step& step, int32_t change) {
      for (const BufferId buffer : reads_of(step)) readers_[buffer] += change;
    };
    const auto is_dead = [&](const Store& store) {
      const BufferId buffer = both->accesses[store.access].buffer;
      const int32_t merged_readers =
          (nest(first).loads(buffer) ? 1 : 0) + (nest(second).loads(buffer) ? 1 : 0);
      return schedule_.is_private(buffer) && readers_[buffer] == merged_readers &&
             !both->loads(buffer);
    };
    std::erase_if(both->stores, is_dead);
    both->prune();
    both->coalesce_loops();
    if (both->stores.empty() || std::ssize(both->exprs) > kMaxExprs || streams(*both) > kMaxStreams)
      return false;

    Step merged{std::move(*both), steps_[first].origins};
    ir::merge_origins(merged.origins, steps_[second].origins);
    recount(steps_[first], -1);
    recount(steps_[second], -1);
    recount(merged, 1);
    steps_[place] = std::move(merged);
    absorb(place == first ? second : first, place);
    return true;
  }

  /// Hands a step's edges to the step that it became part of.
  void absorb(int32_t gone, int32_t place) {
    for (const int32_t earlier : std::exchange(before_[gone], {})) {
      after_[earlier].erase(gone);
      if (earlier != place) link(earlier, place);
    }
    for (const int32_t later : std::exchange(after_[gone], {})) {
      before_[later].erase(gone);
      if (later != place) link(place, later);
    }
    merged_away_[gone] = true;
    std::erase(recent_, gone);
  }

  Schedule& schedule_;
  std::vector<Step>& steps_;
  std::vector<int32_t> readers_;
  std::vector<std::set<int32_t>> before_;
  std::vector<std::set<int32_t>> after_;
  std::vector<bool> merged_away_;
  std::vector<int32_t> recent_;  ///< the latest nests, in order
};

}  // namespace

void fuse_nests(Schedule& schedule) { Fuser(schedule).run(); }

}  // namespace braid::schedule
