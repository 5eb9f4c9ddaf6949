#include "fuser/partition/dependencies.h"

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using runtime::entry_of;

enum class Fence : uint8_t {
  None,
  Check,  ///< may raise on purpose: later work must not fail, or act, before it
  Mode,   ///< changes how every op behaves: nothing crosses it
};

Fence fence_of(Node* node) {
  Fence fence = Fence::None;
  walk(node, [&](Node* nested) {
    if (nested->kind() == prim::RaiseException) fence = std::max(fence, Fence::Check);
    if (entry_of(nested).effect == ops::Effect::ChangesMode) fence = Fence::Mode;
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

Dependencies::Dependencies(Block* block, const Aliases& aliases) : block(block) {
  AccessHistory history;
  std::optional<size_t> last_fence;
  size_t last_mode_change = 0;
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
    const Fence fence = fence_of(node);
    if (fence != Fence::None) last_fence = place;
    if (fence == Fence::Mode) {
      for (; last_mode_change < place; ++last_mode_change) before.push_back(last_mode_change);
    }
    std::erase(before, place);
  }
}

std::optional<size_t> Dependencies::maker_of(Value* value) const {
  const auto found = places_.find(ancestor_in(block, value->node()));
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace braid::fuser
