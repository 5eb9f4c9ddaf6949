#include "fuser/settings.h"

#include <numeric>
#include <stdexcept>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/jit/runtime/operator.h>

namespace braid::fuser {
namespace {

constexpr size_t kMostSuggestions = 3;

// Edits are insertions, deletions, replacements and swaps of neighbours. Case is ignored.
size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) { return std::tolower(a[i]) == std::tolower(b[j]); };
  std::vector<size_t> older(b.size() + 1), old(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 0; i < a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({old[j + 1] + 1, row[j] + 1, old[j] + (same(i, j) ? 0 : 1)});
      if (i > 0 && j > 0 && same(i, j - 1) && same(i - 1, j)) {
        row[j + 1] = std::min(row[j + 1], older[j - 1] + 1);
      }
    }
  }
  return row.back();
}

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

}  // namespace

void Settings::support_exactly(std::set<std::string> kinds) {
  judge = [kinds = std::move(kinds)](const Node* node) -> runtime::Support {
    if (kinds.contains(node->kind().toQualString())) return {runtime::Role::Kernel};
    return {runtime::Role::Unsupported, "its kind is not listed"};
  };
}

Settings checked_settings(const Options& options) {
  if (options.only) check_kinds("only", *options.only);
  check_kinds("block", options.block);
  check_at_least("min_group_size", options.min_group_size, 0);
  check_at_least("max_group_size", options.max_group_size,
                 std::max<int64_t>(options.min_group_size, 1));
  check_at_least("start_index", options.start_index, 0);
  check_at_least("end_index", options.end_index, options.start_index);
  return Settings{options};
}

std::string suggestion(const std::string& word, const std::vector<std::string>& candidates) {
  size_t least = std::max<size_t>(2, word.size() / 3);
  std::vector<std::string> nearest;
  for (const std::string& candidate : candidates) {
    const size_t distance = edit_distance(word, candidate);
    if (distance < least) nearest.clear();
    least = std::min(least, distance);
    if (distance == least && nearest.size() < kMostSuggestions) nearest.push_back(candidate);
  }
  return nearest.empty() ? "" : fmt::format("; did you mean '{}'?", fmt::join(nearest, "' or '"));
}

}  // namespace braid::fuser
