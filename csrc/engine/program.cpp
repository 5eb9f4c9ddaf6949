#include "engine/program.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace braid::engine {

Program::Program(const schedule::Schedule& schedule, const schedule::Config& config)
    : arena_bytes_(schedule.arena_bytes) {
  const auto threads = static_cast<int>(config.threads);
  Linker linker;
  const Context context{schedule, config.target, linker};
  for (auto step = schedule.steps.begin(); step != schedule.steps.end();) {
    std::vector<std::unique_ptr<Work>> works;
    for (; step != schedule.steps.end() && step->launch == launches(); ++step) {
      works.push_back(
          std::visit([&](const auto& work) { return make_work(work, context); }, step->work));
    }
    launches_.emplace_back(std::move(works), threads);
    scratch_bytes_ = std::max(scratch_bytes_, round_up(launches_.back().scratch_bytes(), 128));
  }
  if (is_worth_a_team(launches_)) threads_ = threads;
  code_ = linker.link(threads);
}

uint32_t Program::run(Range launches, void* const* inputs, void* const* outputs,
                      std::byte* workspace) const {
  const Frame frame{inputs, outputs, workspace, workspace + arena_bytes_};
  return run_launches(std::span(launches_).subspan(launches.begin, launches.size()), frame,
                      threads_, scratch_bytes_);
}

}  // namespace braid::engine
