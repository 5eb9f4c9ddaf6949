#include "fuser/explain/op_times.h"

#include <map>

namespace braid::fuser {
namespace {

/// The interpreter runs copies of the nodes, which have only their source in common with ours.
using Source = std::tuple<const torch::jit::Source*, size_t, size_t>;

Source key_of(const torch::jit::SourceRange& range) {
  return {range.source().get(), range.start(), range.end()};
}

/// Nodes that look alike, as those of two instances of one class do. They take the calls in turn.
struct Rota {
  Explanation::Unfused& next() { return *entries[turn++ % entries.size()]; }

  std::vector<Explanation::Unfused*> entries;
  size_t turn = 0;
};

}  // namespace

void add_op_times(Explanation& explanation, const std::vector<Recording::Op>& ops) {
  std::map<std::pair<Source, std::string>, Rota> by_kind;
  std::map<Source, Rota>
      by_source;  // for a node that calls ops of other kinds, as Python code does
  const auto enter = [&](const Node* node, Explanation::Unfused& entry) {
    const Source source = key_of(node->sourceRange());
    by_kind[{source, node->kind().toQualString()}].entries.push_back(&entry);
    if (node->sourceRange().source()) by_source[source].entries.push_back(&entry);
  };
  for (Explanation::Unfused& entry : explanation.unfused) {
    if (!entry.is_whole_group) {
      enter(entry.node, entry);
      continue;
    }
    for (const Node* node : explanation.groups[*entry.group]) enter(node, entry);
  }

  for (const Recording::Op& op : ops) {
    const auto same_kind = by_kind.find({key_of(op.source), op.kind});
    const auto same_source = by_source.find(key_of(op.source));
    if (same_kind == by_kind.end() && same_source == by_source.end()) continue;
    Explanation::Unfused& entry =
        (same_kind != by_kind.end() ? same_kind->second : same_source->second).next();
    if (entry.calls++ == 0) entry.shapes = op.shapes;
    entry.seconds += op.seconds;
  }
}

}  // namespace braid::fuser
