#include "fuser/settings.h"

#include <stdexcept>

#include <fmt/format.h>
#include <torch/csrc/jit/runtime/operator.h>

#include "fuser/suggestion.h"

namespace braid::fuser {
namespace {

// Kinds that the interpreter runs itself have no operator.
std::set<std::string> known_kinds() {
  std::set<std::string> kinds;
  for (const auto& op : torch::jit::getAllOperators()) kinds.insert(op->schema().name());
  for (c10::unique_t id = 0; id < static_cast<c10::unique_t>(c10::_keys::num_symbols); ++id) {
    if (Symbol(id).is_prim()) kinds.insert(Symbol(id).toQualString());
  }
  return kinds;
}

void check_kinds(std::string_view option, const std::set<std::string>& kinds) {
  for (const std::string& kind : kinds) {
    const bool qualified = kind.find("::") != std::string::npos;
    if (qualified && !torch::jit::getAllOperatorsFor(Symbol::fromQualString(kind)).empty()) {
      continue;
    }
    const std::set<std::string> known = known_kinds();
    if (known.contains(kind)) continue;
    throw std::invalid_argument(
        fmt::format("{}: '{}' is not a kind of node{}", option, kind,
                    suggestion(qualified ? kind : "aten::" + kind, {known.begin(), known.end()})));
  }
}

void check_at_least(std::string_view option, std::optional<int64_t> value, int64_t least) {
  if (value && *value < least) {
    throw std::invalid_argument(
        fmt::format("{} must be at least {}, but is {}", option, least, *value));
  }
}

void check_precision(const Options& options) {
  const std::vector<std::string> known{"bfloat16", "int8", "int4"};
  if (options.precision && std::ranges::count(known, *options.precision) == 0) {
    throw std::invalid_argument(
        fmt::format("precision must be 'bfloat16', 'int8' or 'int4', but is '{}'{}",
                    *options.precision, suggestion(*options.precision, known)));
  }
  if (!options.precision && !options.keep_float32.empty())
    throw std::invalid_argument("keep_float32 needs a precision");
}

}  // namespace

void Settings::support_exactly(std::set<std::string> kinds) {
  judge = [kinds = std::move(kinds)](const Node* node) -> runtime::Support {
    if (kinds.contains(node->kind().toQualString())) return {runtime::Role::Kernel};
    return {runtime::Role::Unsupported, "its kind is not listed"};
  };
}

CompileOptions Settings::compile_options() const {
#define COPY(type, name, initial, meaning) .name = (name),
  return {BRAID_COMPILE_OPTIONS(COPY).rounding = rounding};
#undef COPY
}

Settings settings_from(const CompileOptions& options) {
  Settings settings;
#define COPY(type, name, initial, meaning) settings.name = options.name;
  BRAID_COMPILE_OPTIONS(COPY)
#undef COPY
  settings.rounding = options.rounding;
  return settings;
}

bool Settings::translates_quantized_ops() const {
  const auto is_quantized = [](const std::string& kind) {
    return kind.find("quantize") != std::string::npos;
  };
  return !only && !judge && start_index == 0 && !end_index &&
         std::ranges::none_of(block, is_quantized);
}

Settings checked_settings(const Options& options) {
  if (options.only) check_kinds("only", *options.only);
  check_kinds("block", options.block);
  check_at_least("min_group_size", options.min_group_size, 0);
  check_at_least("max_group_size", options.max_group_size,
                 std::max<int64_t>(options.min_group_size, 1));
  check_at_least("start_index", options.start_index, 0);
  check_at_least("end_index", options.end_index, options.start_index);
  check_precision(options);
  return Settings{options};
}

}  // namespace braid::fuser
