#include "engine/program.h"

#include <algorithm>

#include "engine/team.h"
#include "support/arithmetic.h"

namespace braid::engine {
namespace {

// A core fetches cache lines in pairs, so two threads' scratch must not meet within a pair.
constexpr int64_t kScratchAlignment = 2 * schedule::kCacheLine;

}  // namespace

Program::Program(const Context& context)
    : schedule_(&context.schedule), arena_offsets_(schedule_->buffers.size()) {
  const std::vector<schedule::Step>& steps = schedule_->steps;
  for (auto step = steps.begin(); step != steps.end();) {
    std::vector<std::unique_ptr<Work>> works;
    for (; step != steps.end() && step->launch == std::ssize(launches_); ++step) {
      works.push_back(
          std::visit([&](const auto& work) { return make_work(work, context); }, step->work));
    }
    launches_.emplace_back(std::move(works));
  }
}

void Program::bind(const ir::Binding& sizes, int64_t threads) {
  CallLayout call(*schedule_, sizes, threads, arena_offsets_);
  cycles_ = cycles_saved_ = scratch_bytes_ = 0;
  for (Launch& launch : launches_) {
    launch.bind(call);
    cycles_ += launch.cycles();
    cycles_saved_ += launch.cycles_saved();
    scratch_bytes_ = std::max(scratch_bytes_, round_up(launch.scratch_bytes(), kScratchAlignment));
  }
  arena_bytes_ = call.arena_bytes();
  threads_ = is_worth_a_team(cycles_saved_) ? static_cast<int>(threads) : 1;
}

uint32_t Program::run(std::span<const Launch> launches, void* const* inputs, void* const* outputs,
                      std::byte* workspace) const {
  const Frame frame{inputs, outputs, workspace, workspace + arena_bytes_};
  return run_launches(launches, frame, threads_, scratch_bytes_);
}

}  // namespace braid::engine
