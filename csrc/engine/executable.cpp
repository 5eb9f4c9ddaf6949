#include "engine/executable.h"

#include "codegen/host.h"
#include "engine/kernel_names.h"
#include "engine/memory.h"
#include "engine/program.h"
#include "schedule/pipeline.h"
#include "support/arithmetic.h"
#include "support/counters.h"
#include "support/error.h"

namespace braid::engine {
namespace {

using Memory = ConstantPool::Memory;

/// A schedule with its machine code. It stays where it is made, as its program points into it.
class CompiledSchedule {
 public:
  CompiledSchedule(schedule::Schedule schedule, const schedule::Config& config, Linker linker = {})
      : schedule_(std::move(schedule)),
        program_({schedule_, config.target, linker}),
        code_(linker.link(static_cast<int>(config.threads))) {}
  CompiledSchedule(const CompiledSchedule&) = delete;

  const schedule::Schedule& schedule() const { return schedule_; }
  Program unbound_program() const { return program_; }

 private:
  schedule::Schedule schedule_;
  Program program_;
  std::vector<std::shared_ptr<const codegen::MachineCode>> code_;
};

/// Computes constants into one block of memory, which lives as long as any of them.
std::vector<Memory> evaluate(const ir::Graph& graph, const std::vector<ir::Value>& constants,
                             const schedule::Config& config) {
  std::vector<int64_t> offsets{0};
  for (const ir::Value constant : constants) {
    offsets.push_back(
        offsets.back() +
        round_up(constant->numel().fixed() * ir::size_of(constant->dtype), schedule::kCacheLine));
  }
  const Memory block = allocate(offsets.back());
  std::vector<Memory> results;
  std::vector<void*> outputs;
  for (size_t i = 0; i < constants.size(); ++i) {
    results.emplace_back(block, block.get() + offsets[i]);
    outputs.push_back(results.back().get());
  }

  const CompiledSchedule compiled(schedule::schedule_constants(graph, constants, config), config);
  Program setup = compiled.unbound_program();
  setup.bind(ir::Binding(), config.threads);
  if (setup.run(setup.launches(), nullptr, outputs.data(),
                allocate(setup.workspace_bytes()).get()) != 0) {
    unsupported("a constant index is out of range, or a constant divisor is zero");
  }
  return results;
}

}  // namespace

struct BoundExecutable::Parts {
  Parts(schedule::Schedule schedule, const schedule::Config& config, std::vector<Memory> constants,
        const std::vector<std::string>& origin_names)
      : constants(std::move(constants)),
        threads(config.threads),
        compiled(std::move(schedule), config),
        list(list_kernels(compiled.schedule(), origin_names)) {}

  std::vector<Memory> constants;
  int64_t threads;
  CompiledSchedule compiled;
  KernelList list;
};

Executable::Executable(const ir::Graph& graph, const std::vector<std::string>& origin_names,
                       const Settings& settings, ConstantPool& constants) {
  const schedule::Config config{codegen::host_target(), settings.threads, settings.options};
  std::vector<Memory> memory;
  schedule::Schedule schedule = schedule::make_schedule(
      graph, config, [&](const ir::Graph& rewritten, const std::vector<ir::Value>& chosen) {
        memory = constants.find_or_evaluate(chosen, settings.threads,
                                            [&](const std::vector<ir::Value>& missing) {
                                              return evaluate(rewritten, missing, config);
                                            });
        std::vector<const void*> addresses;
        addresses.reserve(memory.size());
        for (const Memory& constant : memory) addresses.push_back(constant.get());
        return addresses;
      });
  parts_ = std::make_shared<const BoundExecutable::Parts>(std::move(schedule), config,
                                                          std::move(memory), origin_names);
}

BoundExecutable Executable::bind(const ir::Binding& sizes) const {
  BoundExecutable bound(parts_);
  bound.bind(sizes);
  return bound;
}

const std::vector<KernelInfo>& Executable::kernels() const { return parts_->list.kernels; }

size_t Executable::kernel_of(size_t step) const { return parts_->list.by_step[step]; }

const schedule::Schedule& Executable::schedule() const { return parts_->compiled.schedule(); }

BoundExecutable::BoundExecutable(std::shared_ptr<const Parts> parts)
    : parts_(std::move(parts)),
      program_(std::make_unique<Program>(parts_->compiled.unbound_program())) {}

BoundExecutable::BoundExecutable(BoundExecutable&&) noexcept = default;
BoundExecutable& BoundExecutable::operator=(BoundExecutable&&) noexcept = default;
BoundExecutable::~BoundExecutable() = default;

void BoundExecutable::bind(const ir::Binding& sizes) { program_->bind(sizes, parts_->threads); }

int64_t BoundExecutable::workspace_bytes() const { return program_->workspace_bytes(); }

ir::Fault BoundExecutable::run(void* const* buffers, int64_t input_slots,
                               Observer* observer) const {
  const std::span<const Launch> launches = program_->launches();
  std::byte* memory = workspace_bytes() > 0 ? workspace(workspace_bytes()) : nullptr;
  const auto run = [&](std::span<const Launch> some) {
    return program_->run(some, buffers, buffers + input_slots, memory);
  };
  count(Counter::KernelLaunches, std::ssize(launches));

  uint32_t faults = observer == nullptr ? run(launches) : 0;
  for (size_t launch = 0; observer != nullptr && faults == 0 && launch < launches.size();
       ++launch) {
    std::vector<const KernelInfo*> running;
    for (const size_t kernel : parts_->list.by_launch[launch])
      running.push_back(&parts_->list.kernels[kernel]);
    observer->begin_launch(running);
    faults = run(launches.subspan(launch, 1));
    observer->end_launch();
  }
  return static_cast<ir::Fault>(faults & -faults);
}

}  // namespace braid::engine
