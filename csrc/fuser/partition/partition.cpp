// Every node gets a stage. Stage 2k+1 is the group of level k, and stage 2k is what runs outside
// just before it:
//
//   stage      0         1         2         3
//           outside -> group -> outside -> group -> ...
//
// A node takes the first stage of its own parity that is no earlier than any predecessor's. Edges
// then never point backwards, so no group is part of a cycle. Nor can fewer groups do: a node in
// stage 2k+1 ends a path that leaves the groups and re-enters them k times.

#include "fuser/partition/partition.h"

#include <limits>
#include <numeric>

#include "fuser/partition/checks.h"
#include "fuser/partition/dependencies.h"

namespace braid::fuser {
namespace {

using Stage = int64_t;

constexpr Stage kNoLimit = std::numeric_limits<Stage>::max();
// Two levels, of two stages each. Results that wait one level take no more memory than a layer is
// wide, but those that wait longer can pile up with the model's depth.
constexpr Stage kStagesWorthSinking = 4;
// After this many rounds every edited list leaves the groups, which keeps the time linear.
constexpr int kMostListRounds = 4;

constexpr std::string_view kNotNeeded = "no group beside it needs its result";
constexpr std::string_view kEvicted = "it uses a list that grows outside its group";

bool is_group_stage(Stage stage) { return stage % 2 == 1; }

class Partitioner {
 public:
  Partitioner(Block* block, const Aliases& aliases, const Placements& placements,
              const Settings& settings)
      : aliases_(aliases), settings_(settings), graph_(block, aliases) {
    for (const Node* node : graph_.nodes) placements_.push_back(placements[node].placement);
    if (block->owningNode() == nullptr) checking_ = checking_nodes(*block->owningGraph());
  }

  std::vector<Segment> run() {
    for (int round = 1;; ++round) {
      assign_earliest_stages();
      sink();
      std::vector<Candidate> candidates = cut();
      if (!evict_split_lists(candidates, round >= kMostListRounds)) return segments(candidates);
    }
  }

 private:
  /// The nodes of one stage, or as many of them as `max_group_size` allows.
  struct Candidate {
    std::vector<size_t> nodes;
    std::string_view objection;  ///< why it is no group, or nothing if it is one
  };

  size_t size() const { return graph_.nodes.size(); }

  bool fits(size_t node, Stage stage) const {
    if (placements_[node] == Placement::Inside) return is_group_stage(stage);
    return placements_[node] != Placement::Outside || !is_group_stage(stage);
  }

  void assign_earliest_stages() {
    stages_.assign(size(), 0);
    last_group_ = -1;
    for (size_t node = 0; node < size(); ++node) {
      Stage& stage = stages_[node];
      for (const size_t before : graph_.predecessors[node])
        stage = std::max(stage, stages_[before]);
      if (!fits(node, stage)) ++stage;
      if (is_group_stage(stage)) last_group_ = std::max(last_group_, stage);
    }
  }

  /// Moves nodes towards their consumers, which never adds a stage.
  void sink() {
    // How far the original program had got when it ran each node.
    std::vector<Stage> progress(size());
    std::inclusive_scan(stages_.begin(), stages_.end(), progress.begin(),
                        [](Stage a, Stage b) { return std::max(a, b); });

    std::vector<Stage> limits(size(), kNoLimit);
    for (Value* output : graph_.block->outputs()) {
      if (const auto maker = graph_.maker_of(output)) limits[*maker] = last_group_ + 1;
    }
    Stage next_work = kNoLimit;
    for (size_t node = size(); node-- > 0;) {
      stages_[node] = sunk_stage(node, limits[node], std::min(progress[node], next_work));
      if (placements_[node] == Placement::Inside || placements_[node] == Placement::Outside) {
        next_work = stages_[node];
      }
      for (const size_t before : graph_.predecessors[node]) {
        limits[before] = std::min(limits[before], stages_[node]);
      }
    }
  }

  Stage sunk_stage(size_t node, Stage limit, Stage original) const {
    const Stage earliest = stages_[node];
    switch (placements_[node]) {
      case Placement::Copied: return limit;
      case Placement::Either:
        // Beside the tensor whose size it takes, which then need not leave its group.
        if (is_group_stage(earliest)) return earliest;
        [[fallthrough]];
      case Placement::Builder:
        return limit != kNoLimit ? limit : std::min(earliest | 1, last_group_ + 1);
      case Placement::Inside:
      case Placement::Outside: break;
    }
    // Beside its neighbours in the original program, its operands and its result live about as long
    // as they did there.
    Stage stage = original + (fits(node, original) ? 0 : 1);
    stage = std::min({stage, limit, last_group_ + 1});
    if (!fits(node, stage)) --stage;
    return stage - earliest >= kStagesWorthSinking ? stage : earliest;
  }

  /// Turns stages into candidates, applying the size options.
  std::vector<Candidate> cut() const {
    std::vector<std::vector<size_t>> members(last_group_ + 2);
    bool outside_work = graph_.block->owningNode() != nullptr;
    for (size_t node = 0; node < size(); ++node) {
      if (placements_[node] != Placement::Copied) members[stages_[node]].push_back(node);
      outside_work |= placements_[node] == Placement::Outside &&
                      !is_one_of(graph_.nodes[node], {prim::GetAttr, prim::Constant});
    }
    std::vector<Candidate> candidates;
    for (Stage stage = 0; stage < std::ssize(members); ++stage) {
      const std::vector<size_t>& nodes = members[stage];
      const int64_t most = settings_.max_group_size.value_or(std::ssize(nodes));
      for (auto first = nodes.begin(); first != nodes.end();) {
        const auto last = first + std::min(most, nodes.end() - first);
        Candidate candidate{{first, last}};
        candidate.objection =
            is_group_stage(stage) ? objection_to(candidate, outside_work) : kNotNeeded;
        candidates.push_back(std::move(candidate));
        first = last;
      }
    }
    return candidates;
  }

  std::string_view objection_to(const Candidate& candidate, bool outside_work) const {
    int64_t count = settings_.policy.copies_count ? count_copies(candidate) : 0;
    bool has_tensor_op = false;
    bool only_views = true;
    for (const size_t node : candidate.nodes) {
      walk(graph_.nodes[node], [&](Node* nested) { count += nested->kind() != prim::Constant; });
      if (placements_[node] != Placement::Inside || checking_.contains(graph_.nodes[node]))
        continue;
      has_tensor_op = true;
      only_views = only_views && is_view(graph_.nodes[node]);
    }
    if (!has_tensor_op) return kNotNeeded;
    if (count < settings_.min_group_size) return "its group would be smaller than min_group_size";
    if (only_views && outside_work && !settings_.policy.views_are_work) {
      return "a group of views alone would only add overhead";
    }
    return {};
  }

  int64_t count_copies(const Candidate& candidate) const {
    std::vector<size_t> pending = candidate.nodes;
    std::unordered_set<size_t> copies;
    while (!pending.empty()) {
      const size_t node = pending.back();
      pending.pop_back();
      for (const size_t before : graph_.predecessors[node]) {
        if (placements_[before] == Placement::Copied && copies.insert(before).second) {
          pending.push_back(before);
        }
      }
    }
    return std::ssize(copies);
  }

  /// A list that grows outside a group would cost it a plan for each length. Moves outside the host
  /// nodes that use such a list, and says whether there were any.
  bool evict_split_lists(const std::vector<Candidate>& candidates, bool evict_all) {
    std::vector<const Candidate*> homes(size());
    for (const Candidate& candidate : candidates) {
      for (const size_t node : candidate.nodes) homes[node] = &candidate;
    }
    bool evicted = false;
    for (size_t node = 0; node < size(); ++node) {
      if (homes[node] == nullptr || !homes[node]->objection.empty()) continue;
      walk(graph_.nodes[node], [&](Node* nested) {
        if (!touches_edited_list(nested)) return;
        const auto maker = graph_.maker_of(nested->input(0));
        if (!evict_all && maker && homes[*maker] == homes[node]) {
          return;
        }
        placements_[node] = Placement::Outside;
        evicted_.insert(node);
        evicted = true;
      });
    }
    return evicted;
  }

  bool touches_edited_list(const Node* node) const {
    const torch::jit::Operator* op = node->maybeOperator();
    return op != nullptr && !op->isC10Op() && !node->inputs().empty() &&
           aliases_.is_edited(node->input(0));
  }

  std::vector<Segment> segments(const std::vector<Candidate>& candidates) const {
    return c10::fmap(candidates, [&](const Candidate& candidate) {
      Segment segment{.is_group = candidate.objection.empty()};
      for (const size_t node : candidate.nodes) {
        segment.nodes.push_back(graph_.nodes[node]);
        if (segment.is_group) continue;
        segment.reasons.push_back(evicted_.contains(node) ? kEvicted : candidate.objection);
      }
      return segment;
    });
  }

  const Aliases& aliases_;
  const Settings& settings_;
  Dependencies graph_;
  std::vector<Placement> placements_;
  std::unordered_set<const Node*> checking_;  ///< these join a group, but never make one
  std::vector<Stage> stages_;
  Stage last_group_ = -1;
  std::unordered_set<size_t> evicted_;
};

}  // namespace

std::vector<Segment> partition(Block* block, const Aliases& aliases, const Placements& placements,
                               const Settings& settings) {
  return Partitioner(block, aliases, placements, settings).run();
}

}  // namespace braid::fuser
