#include "fuser/explain/kernel_boundary.h"

#include <deque>
#include <set>

namespace braid::fuser {
namespace {

using Nodes = std::unordered_set<Node*>;

class Boundaries {
 public:
  Boundaries(const Explanation& explanation, const Aliases& aliases) : aliases_(aliases) {
    walk(explanation.graph->block(), [&](Node* node) {
      places_[node] = places_.size();
      for (const Access& access : aliases.accesses(node)) {
        if (access.writes) writers_[access.resource].push_back(node);
      }
    });
    for (size_t group = 0; group < explanation.groups.size(); ++group) {
      for (const Node* node : explanation.groups[group]) groups_[node] = group;
    }
    for (const Explanation::Kernel& kernel : explanation.kernels) {
      for (Node* node : kernel.nodes) {
        // The branches and loops around the node belong to the kernel too, so none counts as
        // folded.
        for (; node != nullptr; node = node->owningBlock()->owningNode()) {
          kernels_[node].insert(&kernel);
        }
      }
    }
  }

  void name(Explanation::Kernel& kernel) const {
    if (kernel.nodes.empty()) return;
    std::ranges::sort(kernel.nodes, {}, [&](const Node* node) { return places_.at(node); });
    // A kernel that spans the edge of some control flow stands for the whole of it.
    Block* block = common_block(kernel.nodes);
    std::vector<Node*> own;
    for (Node* node : kernel.nodes) own.push_back(ancestor_in(block, node));
    own.erase(std::unique(own.begin(), own.end()), own.end());

    Search search{kernel, block, {own.begin(), own.end()}};
    for (Node* node : own) add_operands(node, search);
    for (Node* node : own) {
      for (Value* output : node->outputs()) {
        if (is_output(output, search)) kernel.outputs.push_back(output->debugName());
      }
    }
    if (!kernel.outputs.empty()) return;
    for (const Value* output : own.back()->outputs()) kernel.outputs.push_back(output->debugName());
  }

 private:
  struct Search {
    Explanation::Kernel& kernel;
    Block* block;
    Nodes replaced;
    std::unordered_set<const Value*> inputs;
  };

  /// Whether the node costs no kernel of its own: a view, a list, a size, or work on weights.
  bool is_folded(const Node* node, size_t group) const {
    const auto home = groups_.find(node);
    return home != groups_.end() && home->second == group && !kernels_.contains(node);
  }

  void add_operands(Node* start, Search& search) const {
    std::deque<Node*> pending{start};
    const auto add = [&](Value* value) {
      Node* maker = ancestor_in(search.block, value->node());
      if (value->node()->kind() == prim::Constant || search.replaced.contains(maker)) return;
      if (maker == value->node() && is_folded(maker, search.kernel.group)) {
        search.replaced.insert(maker);
        pending.push_back(maker);
      } else if (search.inputs.insert(value).second) {
        search.kernel.inputs.push_back(value->debugName());
      }
    };
    for (; !pending.empty(); pending.pop_front()) {
      Node* node = pending.front();
      walk_operands(node, add);
      for (const Access& access : aliases_.all_accesses(node)) {
        Node* writer = last_writer(access.resource, node);
        if (writer != nullptr && !writer->outputs().empty() &&
            writer->owningBlock() == search.block) {
          add(writer->output(0));
        }
      }
    }
  }

  Node* last_writer(Resource resource, const Node* before) const {
    const auto found = writers_.find(resource);
    if (resource == kEffects || found == writers_.end()) return nullptr;
    const auto next = std::ranges::lower_bound(found->second, places_.at(before), {},
                                               [&](const Node* node) { return places_.at(node); });
    return next == found->second.begin() ? nullptr : *std::prev(next);
  }

  /// A value is an output if a reader needs it that does not compute it again, or if only its side
  /// effect is used.
  bool is_output(Value* value, const Search& search) const {
    const auto writes = [](const Access& access) { return access.writes; };
    if (!value->hasUses()) {
      return std::ranges::any_of(aliases_.all_accesses(value->node()), writes);
    }
    const auto& makers = kernels_.at(value->node());
    std::vector<const Value*> pending{value};
    Nodes seen;
    while (!pending.empty()) {
      const Value* current = pending.back();
      pending.pop_back();
      for (const torch::jit::Use& use : current->uses()) {
        if (is_folded(use.user, search.kernel.group)) {
          if (!seen.insert(use.user).second) continue;
          for (const Value* output : use.user->outputs()) {
            if (holds_tensors(output->type())) pending.push_back(output);
          }
        } else if (!search.replaced.contains(ancestor_in(search.block, use.user))) {
          const auto readers = kernels_.find(use.user);
          if (readers == kernels_.end() || !std::ranges::includes(makers, readers->second))
            return true;
        }
      }
    }
    return false;
  }

  const Aliases& aliases_;
  NodeMap<size_t> places_;
  NodeMap<size_t> groups_;
  NodeMap<std::set<const Explanation::Kernel*>> kernels_;
  std::unordered_map<Resource, std::vector<Node*>> writers_;
};

}  // namespace

void name_kernel_boundaries(Explanation& explanation, const Aliases& aliases) {
  const Boundaries boundaries(explanation, aliases);
  for (Explanation::Kernel& kernel : explanation.kernels) boundaries.name(kernel);
}

}  // namespace braid::fuser
