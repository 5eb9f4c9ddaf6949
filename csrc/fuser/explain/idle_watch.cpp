#include "fuser/explain/idle_watch.h"

#include <map>

#include "fuser/explain/idle_warning.h"
#include "support/counters.h"

namespace braid::fuser {
namespace {

int64_t launches_so_far() { return read_counters().at("kernel_launches"); }

}  // namespace

// A loaded graph's groups are made one by one, and only their graph tells that they belong
// together.
std::shared_ptr<IdleWatch> IdleWatch::join(Graph& graph) {
  static ForkSafeMutex mutex;
  static std::map<std::weak_ptr<Graph>, std::weak_ptr<IdleWatch>, std::owner_less<>> watches;

  const std::scoped_lock lock(mutex);
  std::shared_ptr<IdleWatch> watch = watches[graph.weak_from_this()].lock();
  if (!watch) {
    std::erase_if(watches, [](const auto& entry) { return entry.first.expired(); });
    watches[graph.weak_from_this()] = watch = std::make_shared<IdleWatch>();
  }
  ++watch->groups_;
  return watch;
}

// Another thread's launches may end the watch too early, which only costs the warning.
void IdleWatch::run(runtime::Group& group, torch::jit::Stack& stack) {
  const int64_t launches = launches_so_far();
  group.run(stack);
  if (launches_so_far() != launches) {
    is_over_ = true;
  } else if (note_idle(group) && !is_over_.exchange(true)) {
    const std::scoped_lock lock(mutex_);
    if (!reason_.empty()) warn_of_no_kernel("call", reason_);
  }
}

// A group in a branch that is not taken never reports. Then the next call shows that this one
// ended.
bool IdleWatch::note_idle(const runtime::Group& group) {
  const std::scoped_lock lock(mutex_);
  if (reason_.empty()) reason_ = group.first_refusal();
  return !idle_.insert(&group).second || idle_.size() == groups_;
}

}  // namespace braid::fuser
