#include "engine/executable.h"

#include "codegen/host.h"
#include "engine/kernel_names.h"
#include "engine/memory.h"
#include "engine/program.h"
#include "schedule/pipeline.h"
#include "schedule/rewrite/constants.h"
#include "support/arithmetic.h"
#include "support/counters.h"
#include "support/error.h"

namespace braid::engine {
namespace {

using Memory = ConstantPool::Memory;

/// Computes constants into one block of memory, which lives as long as any of them.
std::vector<Memory> evaluate(const ir::Graph& graph, const std::vector<ir::Value>& constants,
                             const schedule::Config& config) {
  std::vector<int64_t> offsets{0};
  for (const ir::Value constant : constants) {
    offsets.push_back(offsets.back() + round_up(constant->numel() * ir::size_of(constant->dtype),
                                                schedule::kCacheLine));
  }
  const Memory block = allocate(offsets.back());
  std::vector<Memory> results;
  std::vector<void*> outputs;
  for (size_t i = 0; i < constants.size(); ++i) {
    results.emplace_back(block, block.get() + offsets[i]);
    outputs.push_back(results.back().get());
  }

  const Program setup(
      schedule::make_schedule(*schedule::extract_constants(graph, constants), config), config);
  if (setup.run({0, setup.launches()}, nullptr, outputs.data(),
                allocate(setup.workspace_bytes()).get()) != 0) {
    unsupported("a constant index is out of range, or a constant divisor is zero");
  }
  return results;
}

}  // namespace

struct Executable::Parts {
  std::vector<Memory> constants;
  Program program;
  KernelList list;
};

Executable::Executable(const ir::Graph& graph, const std::vector<std::string>& origin_names,
                       const Settings& settings, ConstantPool& constants) {
  const schedule::Config config{codegen::host_target(), settings.threads, settings.options};
  std::unique_ptr<ir::Graph> rewritten = schedule::rewrite(graph, config);

  const std::vector<ir::Value> chosen = schedule::choose_constants(*rewritten);
  std::vector<Memory> memory = constants.find_or_evaluate(
      chosen, settings.threads,
      [&](const std::vector<ir::Value>& missing) { return evaluate(*rewritten, missing, config); });
  if (!chosen.empty()) {
    std::vector<const void*> addresses;
    addresses.reserve(memory.size());
    for (const Memory& constant : memory) addresses.push_back(constant.get());
    rewritten = schedule::bind_constants(*rewritten, chosen, addresses);
  }

  const schedule::Schedule schedule = schedule::make_schedule(*rewritten, config);
  parts_ = std::make_unique<const Parts>(
      Parts{std::move(memory), Program(schedule, config), list_kernels(schedule, origin_names)});
}

Executable::~Executable() = default;

ir::Fault Executable::run(void* const* buffers, int64_t input_slots, Observer* observer) const {
  const Program& program = parts_->program;
  std::byte* memory =
      program.workspace_bytes() > 0 ? workspace(program.workspace_bytes()) : nullptr;
  count(Counter::KernelLaunches, program.launches());

  uint32_t faults = 0;
  if (observer == nullptr)
    faults = program.run({0, program.launches()}, buffers, buffers + input_slots, memory);
  for (int64_t launch = 0; observer != nullptr && faults == 0 && launch < program.launches();
       ++launch) {
    std::vector<const KernelInfo*> running;
    for (const size_t kernel : parts_->list.by_launch[launch])
      running.push_back(&kernels()[kernel]);
    observer->begin_launch(running);
    faults = program.run({launch, launch + 1}, buffers, buffers + input_slots, memory);
    observer->end_launch();
  }
  return static_cast<ir::Fault>(faults & -faults);
}

const std::vector<KernelInfo>& Executable::kernels() const { return parts_->list.kernels; }

int64_t Executable::arena_bytes() const { return parts_->program.workspace_bytes(); }

}  // namespace braid::engine
