#include "fuser/fuse.h"

#include <torch/csrc/jit/passes/autocast.h>
#include <torch/csrc/jit/passes/normalize_ops.h>

#include "fuser/explain/idle_warning.h"
#include "fuser/group_node.h"
#include "fuser/partition/form_groups.h"
#include "fuser/partition/normalize.h"
#include "fuser/precision/lower_precision.h"
#include "fuser/precision/translate_affine.h"
#include "fuser/precision/translate_quantized.h"
#include "fuser/saving/saved_input.h"
#include "fuser/spectrograms.h"
#include "fuser/use_lists.h"
#include "support/log.h"

namespace braid::fuser {
namespace {

void log_graph(std::string_view title, const Graph& graph) {
  if (logging(Log::Graph)) log_section(title, graph.toString());
}

// A scripted `with autocast():` does nothing until torch's pass has turned it into casts.
void apply_autocast_blocks(const GraphPtr& graph) {
  bool found = false;
  walk(graph->block(), [&](Node* node) {
    found |= node->kind() == prim::Enter &&
             node->input()->type()->annotation_str().ends_with(".autocast");
  });
  if (found) torch::jit::Autocast(graph);
}

// Lets a branch that reads a weight join a group, which then takes the weight as an input.
void hoist_attributes(Graph& graph, const Aliases& aliases) {
  std::vector<Node*> reads;
  walk(graph.block(), [&](Node* node) {
    if (node->owningBlock() != graph.block() && aliases.is_fixed_attribute(node)) {
      reads.push_back(node);
    }
  });
  for (Node* read : reads) read->moveBefore(ancestor_in(graph.block(), read));
}

/// `target` has the inputs of `source`, and may be it. It changes only once all is decided.
void fuse_into(Graph& target, Graph& source, const Settings& settings) {
  if (settings.hooks.before) settings.hooks.before(source);
  NodeSet out_of_range;
  const auto note_index = [&](const Node*, Node* copy, int64_t index) {
    if (index < settings.start_index || index >= settings.end_index.value_or(index + 1)) {
      out_of_range.insert(copy);
    }
  };
  GraphPtr graph = normalize(source, {.open_deferred_calls = true, .copied = note_index});
  if (out_of_range.empty()) {         // these replace nodes, which would lose their indices
    torch::jit::NormalizeOps(graph);  // `absolute` becomes `abs`, and so on
    if (settings.translates_quantized_ops()) {
      graph = translate_quantized_ops(graph);
      translate_affine_ops(*graph);
    }
    if (!settings.picks_kinds()) make_spectrograms_real(*graph);
    if (settings.hooks.rewrite) settings.hooks.rewrite(*graph, settings);
  }
  if (settings.precision) lower_precision(graph, settings);
  apply_autocast_blocks(graph);
  const Aliases aliases(*graph);
  hoist_attributes(*graph, aliases);
  log_graph("graph before fusion", *graph);

  const Placements placements(*graph, aliases, settings, out_of_range);
  clear_body(target);
  form_groups(*graph, aliases, placements, settings, target);
  close_deferred_calls(target.block());
  clear_body(*graph);
  if (settings.warns_if_idle) {
    for (const Node* group : groups_in(target)) group_of(group)->join_watch_of(target);
  }
  log_graph("graph after fusion", target);
  if (settings.hooks.after) settings.hooks.after(target);
}

}  // namespace

GraphPtr fused_copy(Graph& source, const Settings& settings) {
  auto fused = std::make_shared<Graph>();
  for (Value* input : source.inputs()) fused->addInput()->copyMetadata(input);
  fuse_into(*fused, source, settings);
  return fused;
}

GraphPtr saveable_fused_copy(Graph& source, const Settings& settings) {
  GraphPtr fused = fused_copy(source, settings);
  make_groups_saveable(*fused);
  return fused;
}

void fuse_in_place(Graph& graph, const Settings& settings) {
  fuse_into(graph, graph, settings);
  warn_if_nothing_fused(graph, settings);
}

}  // namespace braid::fuser
