// libbraid.so: the C++ interface, torch.ops.braid, and what happens when the library is loaded.

#include <cstdlib>

#include <torch/library.h>

#include "bindings/build_info.h"
#include "codegen/disk_cache.h"
#include "codegen/host.h"
#include "fuser/executor_pass.h"
#include "fuser/fuse.h"
#include "fuser/group_node.h"
#include "fuser/modules/freeze.h"
#include "support/counters.h"

namespace braid {

using fuser::checked_settings;

void fuse(torch::jit::Graph& graph, const Options& options) {
  fuser::fuse_in_place(graph, checked_settings(options));
  fuser::make_groups_saveable(graph);
}

void fuse(torch::jit::StrongFunctionPtr& function, const Options& options) {
  function = fuser::fused_function(function, checked_settings(options));
}

void fuse(torch::jit::Module& module, const Options& options) {
  module = fuser::fused_module(module, checked_settings(options));
}

torch::jit::Module compile(const torch::jit::Module& module, const Options& options) {
  const fuser::Settings settings = checked_settings(options);
  const at::NoGradGuard no_grad;
  return fuser::freeze_and_fuse(module.deepcopy(), settings);
}

void enable(const Options& options) { fuser::set_executor_pass(checked_settings(options)); }

void disable() { fuser::set_executor_pass(std::nullopt); }

std::map<std::string, int64_t> stats() { return read_counters(); }

void reset_stats() { reset_counters(); }

HostInfo host_info() {
  return {codegen::host_cpu_name(), codegen::host_target().name, codegen::host_target_is_native(),
          BRAID_LLVM_VERSION};
}

CacheInfo cache_info() {
  const auto status = codegen::DiskCache::from_environment().status();
  return {status.directory, status.problem, status.entries, status.bytes, status.capacity_bytes};
}

std::vector<std::string> supported_kinds() { return runtime::supported_kinds(); }

namespace {

using Kinds = std::optional<std::vector<std::string>>;

void enable_op(const Kinds& only, const Kinds& block, int64_t min_group_size,
               std::optional<int64_t> max_group_size, int64_t start_index,
               std::optional<int64_t> end_index, bool strict, bool winograd) {
  Options options{.min_group_size = min_group_size,
                  .max_group_size = max_group_size,
                  .start_index = start_index,
                  .end_index = end_index,
                  .strict = strict,
                  .winograd = winograd};
  if (only) options.only.emplace(only->begin(), only->end());
  if (block) options.block.insert(block->begin(), block->end());
  enable(options);
}

c10::Dict<std::string, int64_t> stats_op() {
  c10::Dict<std::string, int64_t> counters;
  for (const auto& [name, value] : stats()) counters.insert(name, value);
  return counters;
}

// For torch_glow's lowered modules: a scripted `raise` reaches Python as no RuntimeError.
void fail_op(std::string_view message) { TORCH_CHECK(false, message); }

bool is_enabled_by_environment() {
  const char* setting = std::getenv("TORCH_BRAID_ENABLE");
  return setting != nullptr && std::string_view(setting) == "1";
}

}  // namespace

TORCH_LIBRARY(braid, library) {
  // Conservative, or TorchScript would drop the calls that return nothing and merge the others.
  const auto define = [&](const char* schema, auto* function) {
    library.def(torch::schema(schema, c10::AliasAnalysisKind::CONSERVATIVE), function);
  };
  define(
      "enable(*, str[]? only=None, str[]? block=None, int min_group_size=1, "
      "int? max_group_size=None, int start_index=0, int? end_index=None, bool strict=False, "
      "bool winograd=True) -> ()",
      &enable_op);
  define("disable() -> ()", &disable);
  define("stats() -> Dict(str, int)", &stats_op);
  define("reset_stats() -> ()", &reset_stats);
  define("fail(str message) -> ()", &fail_op);

  fuser::register_group_operators();
  if (is_enabled_by_environment()) enable();
}

}  // namespace braid
