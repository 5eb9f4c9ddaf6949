#include "fuser/explain/explain.h"

#include <map>

#include <fmt/format.h>

#include "fuser/class_code.h"
#include "fuser/explain/kernel_boundary.h"
#include "fuser/explain/kernel_layers.h"
#include "fuser/explain/op_times.h"
#include "fuser/group_node.h"
#include "fuser/partition/normalize.h"
#include "fuser/partition/partition.h"

namespace braid::fuser {
namespace {

bool is_plumbing(const Node* node) {
  return is_one_of(node, {prim::Constant, prim::Uninitialized, prim::GetAttr, prim::TupleConstruct,
                          prim::ListConstruct});
}

/// A loaded node's own line is one of the code in its file, which the user has never seen.
std::string users_line(const Node* node) {
  const auto original = node->sourceRange().findSourceRangeThatGenerated();
  const auto place = original ? original->file_line_col() : std::nullopt;
  return place ? fmt::format("{}:{}", std::get<0>(*place), std::get<1>(*place)) : source_line(node);
}

class Explainer {
 public:
  Explainer(Graph& fused, const Settings& settings) : settings_(settings) {
    // Holds the groups of a loaded model, so that the call uses the very same ones.
    groups_ = c10::fmap(groups_in(fused), group_of);
    NodeMap<const Node*> originals;
    const auto note = [&](const Node* original, Node* copy, int64_t) {
      originals[copy] = original;
    };
    result_.graph =
        normalize(fused, {.dissolve_groups = true, .open_deferred_calls = true, .copied = note});
    kept_by(result_.graph).add(*result_.graph, nullptr);
    aliases_.emplace(*result_.graph);

    for (size_t i = 0; i < groups_.size(); ++i) numbers_[groups_[i]->subgraph().get()] = i;
    result_.groups.resize(groups_.size());
    const Placements placements(*result_.graph, *aliases_, settings);
    collect_reasons(result_.graph->block(), placements);
    walk(result_.graph->block(), [&](Node* node) {
      if (node->kind() == prim::Constant || !originals.contains(node)) return;
      const Node* original = originals.at(node);
      copies_[original] = node;
      if (const auto group = numbers_.find(original->owningGraph()); group != numbers_.end()) {
        result_.groups[group->second].push_back(node);
      } else if (!is_plumbing(node)) {
        result_.unfused.push_back({node, reason_for(node, placements[node]), users_line(node)});
      }
    });
  }

  Explanation finish(const Recording& recording) {
    for (const runtime::CallReport& call : recording.calls) {
      const auto group = numbers_.find(call.subgraph.get());
      if (group == numbers_.end()) continue;  // another model's, called from Python
      if (call.fallback_reason) add_fallback(call, group->second);
      add_kernels(call, group->second);
      const Explanation::Plan plan{group->second, call.free_sizes, call.plan_cause};
      if (std::ranges::count(result_.plans, plan) == 0) result_.plans.push_back(plan);
    }
    name_kernel_boundaries(result_, *aliases_);
    add_op_times(result_, recording.ops);
    return std::move(result_);
  }

 private:
  /// Partitions the graph again, to hear why nodes that could fuse do not.
  void collect_reasons(Block* block, const Placements& placements) {
    for (const Segment& segment : partition(block, *aliases_, placements, settings_)) {
      for (size_t i = 0; i < segment.reasons.size(); ++i) {
        reasons_[segment.nodes[i]] = segment.reasons[i];
        for (Block* nested : segment.nodes[i]->blocks()) collect_reasons(nested, placements);
      }
    }
  }

  std::string reason_for(const Node* node, const Verdict& verdict) const {
    if (verdict.placement == Placement::Outside) return verdict.reason;
    // The fused graph no longer has the indices that these options counted.
    if (settings_.start_index > 0 || settings_.end_index) {
      return "it lies outside start_index and end_index";
    }
    if (reasons_.contains(node)) return std::string(reasons_.at(node));
    if (verdict.placement == Placement::Copied) return "it is repeated for a reader outside groups";
    return "the options that the model was fused with left it out";
  }

  void add_fallback(const runtime::CallReport& call, size_t group) {
    const auto blamed = copies_.find(call.fallback_node);
    if (blamed == copies_.end() && result_.groups[group].empty()) return;
    Node* node = blamed != copies_.end() ? blamed->second : result_.groups[group].front();
    const bool known = std::ranges::any_of(result_.unfused, [&](const auto& entry) {
      return entry.node == node && entry.reason == *call.fallback_reason;
    });
    if (known) return;
    result_.unfused.push_back({node, *call.fallback_reason, users_line(node), group,
                               /*is_whole_group=*/blamed == copies_.end()});
  }

  void add_kernels(const runtime::CallReport& call, size_t group) {
    for (size_t i = 0; i < call.kernels.size(); ++i) {
      const runtime::KernelReport& report = call.kernels[i];
      const auto [place, added] =
          kernel_places_.try_emplace({group, i, report.name, report.nodes}, result_.kernels.size());
      if (added) result_.kernels.push_back(describe(report, group));
      Explanation::Kernel& kernel = result_.kernels[place->second];
      ++kernel.calls;
      kernel.seconds += report.seconds;
      if (!added) kernel.cost += report.cost;
    }
  }

  Explanation::Kernel describe(const runtime::KernelReport& report, size_t group) const {
    Explanation::Kernel kernel{
        .name = report.name, .group = group, .launch = report.launch, .cost = report.cost};
    std::vector<ShapedNode> shaped;
    for (size_t i = 0; i < report.nodes.size(); ++i) {
      const auto copy = copies_.find(report.nodes[i]);
      if (copy == copies_.end() || std::ranges::count(kernel.nodes, copy->second) != 0) continue;
      kernel.nodes.push_back(copy->second);
      shaped.push_back({copy->second, report.shapes[i]});
    }
    name_kernel_layers(kernel, std::move(shaped));
    return kernel;
  }

  const Settings& settings_;
  Explanation result_;
  std::optional<Aliases> aliases_;
  std::vector<GroupPtr> groups_;
  std::unordered_map<const Graph*, size_t> numbers_;
  NodeMap<Node*> copies_;
  NodeMap<std::string_view> reasons_;
  std::map<std::tuple<size_t, size_t, std::string, std::vector<const Node*>>, size_t>
      kernel_places_;
};

}  // namespace

Explanation explain(Graph& fused, const Settings& settings, const Recording& recording) {
  return Explainer(fused, settings).finish(recording);
}

bool has_groups(Graph& graph) { return !groups_in(graph).empty(); }

}  // namespace braid::fuser
