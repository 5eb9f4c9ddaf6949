// libbraid.so: the C++ interface, torch.ops.braid, and what happens when the library is loaded.

#include <cstdlib>

#include <torch/library.h>

#include "bindings/build_info.h"
#include "codegen/disk_cache.h"
#include "codegen/host.h"
#include "fuser/executor_pass.h"
#include "fuser/explain/idle_warning.h"
#include "fuser/fuse.h"
#include "fuser/glow/glow.h"
#include "fuser/group_node.h"
#include "fuser/modules/compile.h"
#include "fuser/modules/panels.h"
#include "fuser/modules/private_copy.h"
#include "fuser/option_fields.h"
#include "fuser/precision/quantization_ops.h"
#include "fuser/random_bits.h"
#include "fuser/saving/saved_input.h"
#include "fuser/spectrograms.h"
#include "support/counters.h"
#include "support/interrupt.h"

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
  if (options.precision && module.parameters().size() != 0) {
    throw std::invalid_argument(
        "precision needs frozen weights, and fusing a module in place keeps its parameters; use "
        "compile");
  }
  const fuser::Settings settings = checked_settings(options);
  module = fuser::fused_module(module, settings);
  fuser::warn_if_nothing_fused(module, settings);
}

torch::jit::Module compile(const torch::jit::Module& module, const Options& options) {
  const fuser::Settings settings = checked_settings(options);
  const at::NoGradGuard no_grad;
  return fuser::compile_module(fuser::private_copy(module), settings, {});
}

torch::jit::Module compile(const torch::jit::Module& module, const Options& options,
                           const std::vector<std::vector<c10::IValue>>& calibration) {
  if (calibration.empty()) throw std::invalid_argument("calibration has no examples");
  const fuser::Settings settings = checked_settings(options);
  const at::NoGradGuard no_grad;
  return fuser::compile_module(fuser::private_copy(module), settings,
                               [&](torch::jit::Module observed) {
                                 fuser::TensorCopier copy_of;
                                 for (std::vector<c10::IValue> example : calibration) {
                                   for (c10::IValue& argument : example)
                                     if (argument.isTensor())
                                       argument = copy_of(argument.toTensor());
                                   observed.forward(std::move(example));
                                 }
                               });
}

void enable(const Options& options) { fuser::set_executor_pass(checked_settings(options)); }

void disable() { fuser::set_executor_pass(std::nullopt); }

std::map<std::string, int64_t> stats() { return read_counters(); }

void reset_stats() { reset_counters(); }

void check_interrupts_with(bool (*is_interrupted)()) { set_interrupt_check(is_interrupted); }

HostInfo host_info() {
  return {codegen::host_cpu_name(), codegen::host_target().name, codegen::host_target_is_native(),
          BRAID_LLVM_VERSION};
}

CacheInfo cache_info() {
  const auto status = codegen::DiskCache::from_environment().status();
  return {status.directory, status.problem, status.entries, status.bytes, status.capacity_bytes};
}

std::map<std::string, std::vector<std::string>> table_contents() {
  runtime::TableContents contents = runtime::table_contents();
  return {{"supported_kinds", std::move(contents.supported_kinds)},
          {"other_kinds", std::move(contents.other_kinds)},
          {"lowered_schemas", std::move(contents.lowered_schemas)},
          {"host_schemas", std::move(contents.host_schemas)}};
}

namespace {

c10::FunctionSchema enable_schema() {
  std::vector<c10::Argument> arguments;
  for (const auto& field : fuser::option_fields()) {
    // A list may also be None, which stands for its default.
    const bool is_list = field.type->kind() == c10::TypeKind::ListType;
    const c10::TypePtr type = is_list ? c10::OptionalType::create(field.type) : field.type;
    const c10::IValue initial = is_list ? c10::IValue() : field.get({});
    arguments.emplace_back(field.name, type, std::nullopt, initial, /*kwarg_only=*/true);
  }
  c10::FunctionSchema schema("enable", "", std::move(arguments), {});
  schema.setAliasAnalysis(c10::AliasAnalysisKind::CONSERVATIVE);
  return schema;
}

void enable_op(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  const auto& fields = fuser::option_fields();
  const std::vector<c10::IValue> arguments = torch::jit::pop(*stack, fields.size());
  Options options;
  for (size_t i = 0; i < fields.size(); ++i) fields[i].set(options, arguments[i]);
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
  library.def(enable_schema(), torch::CppFunction::makeFromBoxedFunction<&enable_op>());
  define("disable() -> ()", &disable);
  define("stats() -> Dict(str, int)", &stats_op);
  define("reset_stats() -> ()", &reset_stats);
  define("fail(str message) -> ()", &fail_op);

  fuser::define_quantization_ops(library);
  fuser::define_panel_ops(library);
  fuser::define_spectrogram_ops(library);
  fuser::define_random_bits(library);
  fuser::register_group_kind(fuser::GroupPolicy().kind);
  fuser::register_group_kind(fuser::kGlowGroupKind);
  if (is_enabled_by_environment()) enable();
}

}  // namespace braid
