// Holds the partitioner to exhaustive search on small random graphs.

#include <random>

#include <gtest/gtest.h>

#include "fuser/fused_graphs.h"

namespace braid::fuser {
namespace {

/// Node i multiplies (supported) or takes the maximum of (not) two earlier values. Values 0 and 1
/// are the graph's inputs, and value i + 2 is node i's.
struct RandomGraph {
  explicit RandomGraph(std::mt19937& random) {
    const size_t size = 2 + random() % 8;
    for (size_t i = 0; i < size; ++i) {
      supported.push_back(random() % 5 < 3);
      const auto recent = [&] { return i + 1 - random() % std::min<size_t>(i + 2, 4); };
      operands.push_back({recent(), recent()});
    }
  }

  std::string text() const {
    std::string body;
    std::vector<std::string> results;
    for (size_t i = 0; i < supported.size(); ++i) {
      body += fmt::format("  %v{} : Tensor = aten::{}(%v{}, %v{})\n", i + 2,
                          supported[i] ? "mul" : "maximum", operands[i][0], operands[i][1]);
      results.push_back(fmt::format("%v{}", i + 2));
    }
    return fmt::format("graph(%v0 : Tensor, %v1 : Tensor):\n{}  return ({})\n", body,
                       fmt::join(results, ", "));
  }

  std::vector<bool> supported;
  std::vector<std::array<size_t, 2>> operands;
};

/// Whether the graph stays acyclic when the nodes of each unit become one.
bool can_run(const RandomGraph& graph, const std::vector<size_t>& units) {
  std::vector<uint32_t> reaches(2 * units.size());
  for (size_t i = 0; i < units.size(); ++i) {
    for (const size_t value : graph.operands[i]) {
      if (value >= 2 && units[value - 2] != units[i]) reaches[units[value - 2]] |= 1U << units[i];
    }
  }
  for (size_t via = 0; via < reaches.size(); ++via) {
    for (uint32_t& targets : reaches) targets |= (targets >> via & 1U) != 0 ? reaches[via] : 0;
  }
  for (size_t unit = 0; unit < reaches.size(); ++unit) {
    if ((reaches[unit] >> unit & 1U) != 0) return false;
  }
  return true;
}

/// Tries every way to share the remaining supported nodes among groups.
size_t fewest_groups(const RandomGraph& graph, std::vector<size_t> units = {}, size_t groups = 0) {
  const size_t size = graph.supported.size();
  const size_t node = units.size();
  if (node == size) return can_run(graph, units) ? groups : size;
  units.push_back(size + node);
  if (!graph.supported[node]) return fewest_groups(graph, units, groups);
  size_t fewest = size;
  for (size_t group = 0; group <= groups; ++group) {
    units.back() = group;
    fewest = std::min(fewest, fewest_groups(graph, units, std::max(groups, group + 1)));
  }
  return fewest;
}

TEST(FewestGroups, MatchesExhaustiveSearch) {
  std::mt19937 random(1);
  Settings settings;
  settings.support_exactly({"aten::mul"});
  size_t most = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const RandomGraph graph(random);
    const GraphPtr fused = fused_copy(*parse(graph.text()), settings);
    fused->lint();
    size_t groups = 0;
    for (const Node* node : fused->nodes()) {
      groups += is_group(node) ? 1 : 0;
      ASSERT_NE(node->kind(), aten::mul) << graph.text();
    }
    ASSERT_EQ(groups, fewest_groups(graph)) << graph.text();
    most = std::max(most, groups);
  }
  EXPECT_GE(most, 4) << "the graphs are too easy";
}

}  // namespace
}  // namespace braid::fuser
