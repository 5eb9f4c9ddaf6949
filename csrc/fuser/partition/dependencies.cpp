#include "fuser/partition/dependencies.h"

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using runtime::entry_of;

/// What may not be moved past a node, whatever the two read and write.
struct Fence {
  bool holds_earlier = false;  ///< the nodes before it
  bool holds_later = false;    ///< the nodes after it
};

Symbol fence_attribute() {
  static const Symbol name = Symbol::attr("fence");
  return name;
}

Fence fence_of(Node* node, const Aliases& aliases) {
  Fence fence;
  walk(node, [&](Node* nested) {
    // A deferred call does its reads and writes at any time up to its wait.
    const bool total = entry_of(nested).effect == ops::Effect::ChangesMode ||
                       is_one_of(nested, {aten::wait, prim::awaitable_wait}) ||
                       nested->hasAttribute(fence_attribute());
    // Any op may reject its inputs, and must then leave the state as it found it.
    fence.holds_earlier |= total || aliases.changes_state(nested);
    // What follows a check must not fail, or act, before it.
    fence.holds_later |= total || nested->kind() == prim::RaiseException;
  });
  return fence;
}

/// Orders each access after the last write, and each write after the reads since.
class AccessHistory {
 public:
  void add(size_t node, const Access& access, std::vector<size_t>& predecessors) {
    auto& [writer, readers] = history_[access.resource];
    if (writer) predecessors.push_back(*writer);
    if (access.writes) {
      predecessors.insert(predecessors.end(), readers.begin(), readers.end());
      readers.clear();
      writer = node;
    } else {
      readers.push_back(node);
    }
  }

 private:
  struct Latest {
    std::optional<size_t> writer;
    std::vector<size_t> readers;
  };
  std::unordered_map<Resource, Latest> history_;
};

}  // namespace

void make_fence(Node* node) { node->i_(fence_attribute(), 1); }

Dependencies::Dependencies(Block* block, const Aliases& aliases) : block(block) {
  AccessHistory history;
  std::optional<size_t> last_fence;
  size_t first_unheld = 0;
  for (Node* node : block->nodes()) {
    const size_t place = nodes.size();
    nodes.push_back(node);
    places_[node] = place;
    std::vector<size_t>& before = predecessors.emplace_back();

    walk_operands(node, [&](Value* operand) {
      if (const auto maker = maker_of(operand)) before.push_back(*maker);
    });
    if (node->kind() == prim::Constant || aliases.is_fixed_attribute(node)) continue;

    for (const Access& access : aliases.all_accesses(node)) history.add(place, access, before);
    if (last_fence) before.push_back(*last_fence);
    const Fence fence = fence_of(node, aliases);
    if (fence.holds_later) last_fence = place;
    if (fence.holds_earlier) {
      for (; first_unheld < place; ++first_unheld) before.push_back(first_unheld);
    }
    std::erase(before, place);
  }
}

std::optional<size_t> Dependencies::maker_of(Value* value) const {
  const auto found = places_.find(ancestor_in(block, value->node()));
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace braid::fuser
