// docs/supported-ops.md ends with a list made from the op table. To bring it up to date, run this
// program with BRAID_WRITE_DOCS=1.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "ops/table.h"

namespace braid::ops {
namespace {

constexpr std::string_view kMarker = "<!-- Generated from the op table. -->\n";

struct Op {
  std::vector<std::string> overloads;
  std::set<std::string> conditions;
};

std::string spell(const std::string& name, const Op& op) {
  const bool is_plain = op.overloads == std::vector<std::string>{"default"};
  std::string text = fmt::format("`{}`", name.starts_with("aten::") ? name.substr(6) : name);
  if (!is_plain) text += fmt::format(" ({})", fmt::join(op.overloads, ", "));
  if (!op.conditions.empty()) text += fmt::format(" if {}", fmt::join(op.conditions, " and "));
  return text;
}

std::string list_of_ops() {
  std::map<std::string_view, std::map<std::string, Op>> families;
  for (const auto& [name, entry] : op_table().entries()) {
    for (const auto& [overload_name, overload] : entry.overloads) {
      Op& op = families[overload.heading][name];
      op.overloads.push_back(overload_name.empty() ? "default" : overload_name);
      for (const Condition& condition : overload.conditions)
        op.conditions.insert(
            fmt::format("{} is constant {}", condition.argument, condition.expected));
    }
  }
  std::string text;
  for (const auto& [family, ops] : families) {
    std::vector<std::string> items;
    for (const auto& [name, op] : ops) items.push_back(spell(name, op));
    text += fmt::format("\n## {}\n\n{}.\n", family, fmt::join(items, ";\n"));
  }
  return text;
}

TEST(SupportedOps, the_docs_list_the_op_table) {
  const std::filesystem::path page = BRAID_DOCS_DIR "/supported-ops.md";
  std::stringstream contents;
  contents << std::ifstream(page).rdbuf();
  const std::string found = contents.str();
  ASSERT_NE(found.find(kMarker), std::string::npos);

  const std::string expected =
      found.substr(0, found.find(kMarker) + kMarker.size()) + list_of_ops();
  if (std::getenv("BRAID_WRITE_DOCS") != nullptr) {
    std::ofstream(page) << expected;
    return;
  }
  EXPECT_EQ(found, expected) << "run ops_test with BRAID_WRITE_DOCS=1";
}

}  // namespace
}  // namespace braid::ops
