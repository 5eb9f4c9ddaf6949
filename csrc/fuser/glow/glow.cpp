#include "fuser/glow/glow.h"

#include <chrono>
#include <iostream>
#include <map>

#include <fmt/format.h>
#include <torch/csrc/jit/runtime/interpreter.h>

#include "fuser/group_node.h"
#include "fuser/partition/aliases.h"
#include "runtime/nodes.h"
#include "support/log.h"

namespace braid::fuser {
namespace {

using torch::jit::Stack;

/// The same call without its trailing underscore, placed before it; null if there is no such op.
Node* insert_pure_form(Node* node) {
  std::string kind = node->kind().toQualString();
  if (!node->kind().is_aten() || !kind.ends_with('_') || kind.ends_with("__") ||
      node->outputs().size() != 1 || !is_tensor(node->output()) ||
      runtime::judge(node).role != runtime::Role::Kernel) {
    return nullptr;
  }
  kind.pop_back();
  Node* pure = node->owningGraph()->create(Symbol::fromQualString(kind), node->inputs());
  pure->copyMetadata(node)->insertBefore(node);
  if (pure->maybeOperator() != nullptr && gives_new_tensor(pure) &&
      runtime::judge(pure).role == runtime::Role::Kernel) {
    return pure;
  }
  pure->destroy();
  return nullptr;
}

/// A pure op may promote or broadcast where the in-place one casts or raises, so it stands in only
/// when its result looks like the tensor written. The plan decides that branch.
Value* guarded_result(Node* write, Node* pure) {
  Graph& graph = *write->owningGraph();
  const torch::jit::WithInsertPoint here(write);
  const auto same = [&](Symbol property) {
    return graph.insert(aten::eq, {graph.insert(property, {pure->output()}),
                                   graph.insert(property, {write->input(0)})});
  };
  Value* alike = graph.insert(aten::__and__, {same(prim::dtype), same(aten::size)});
  Node* branch = graph.insertNode(graph.create(prim::If, {alike}));
  branch->addBlock()->registerOutput(pure->output());
  Block* otherwise = branch->addBlock();
  Node* original = otherwise->appendNode(graph.createClone(write, std::identity()));
  otherwise->registerOutput(original->output());
  return branch->output();
}

template <typename Work>
double microseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

std::string largest_difference(at::ArrayRef<IValue> actual, at::ArrayRef<IValue> expected) {
  double largest = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!actual[i].isTensor() || actual[i].toTensor().numel() == 0) continue;
    const at::Tensor gap = actual[i].toTensor().to(at::kDouble).sub(expected[i].toTensor());
    largest = std::max(largest, gap.abs().max().item<double>());
  }
  return fmt::format("largest difference {:g}", largest);
}

/// Writes each top-level node, with the index that the index options know it by, to stdout.
void print_node_indices(Graph& graph) {
  int64_t index = 0;
  for (const Node* node : graph.nodes()) {
    if (!is_profile(node)) std::cout << "index: " << index++ << '\n' << *node;
  }
  std::cout.flush();
}

/// Replaces in-place ops on tensors that nothing else has seen by their pure forms, without
/// changing a result. The back end has no need of this; torch_glow's users look for the pure kinds.
void remove_mutation(Graph& graph, const Settings& settings) {
  // A guard's nodes would be left outside a group that only some kinds or indices may enter.
  const bool may_guard = !settings.judge && !settings.max_group_size;
  std::unordered_set<const Value*> fresh;
  for (auto place = graph.nodes().begin(); place != graph.nodes().end(); ++place) {
    Node* node = *place;
    if (gives_new_tensor(node)) fresh.insert(node->output());
    if (node->inputs().empty() || !fresh.contains(node->input(0))) continue;
    Value* target = node->input(0);
    const bool seen = std::ranges::any_of(
        target->uses(), [&](const torch::jit::Use& use) { return use.user->isBefore(node); });
    const bool needs_guard = !runtime::entry_of(node).keeps_dtype_and_shape;
    if (seen || (needs_guard && !may_guard)) continue;
    Node* pure = insert_pure_form(node);
    if (pure == nullptr) continue;

    Value* result = needs_guard ? guarded_result(node, pure) : pure->output();
    target->replaceAllUsesAfterNodeWith(node, result);
    node->output()->replaceAllUsesWith(result);
    fresh.insert(result);
    place.destroyCurrent();
  }
}

/// Logs, for each kind, how many nodes there are, and how many of them are supported and fused.
void log_operator_inventory(Graph& fused) {
  struct Counts {
    int64_t nodes = 0;
    int64_t supported = 0;
    int64_t fused = 0;
  };
  std::map<std::string, Counts> kinds;
  const auto tally = [&](Node* node) {
    Counts& counts = kinds[node->kind().toQualString()];
    ++counts.nodes;
    counts.supported += runtime::is_supported_kind(node->kind());
    counts.fused += node->owningGraph() != &fused;
  };
  walk(fused.block(), [&](Node* node) {
    is_group(node) ? walk(group_of(node)->subgraph()->block(), tally) : tally(node);
  });
  std::string table;
  for (const auto& [kind, counts] : kinds) {
    table += fmt::format("{}: {} nodes, {} supported, {} fused\n", kind, counts.nodes,
                         counts.supported, counts.fused);
  }
  log_section("operator inventory", table);
}

/// Runs a group, and its original ops on copies of the inputs, and logs how the two compare.
void run_and_compare(SharedGroup& group, Stack& stack) {
  const GraphPtr& subgraph = group.subgraph();
  Stack reference;
  std::string verdict;
  try {
    const at::NoGradGuard no_grad;
    IValue::HashIdentityIValueMap copies;
    for (const IValue& input : torch::jit::last(stack, subgraph->inputs().size())) {
      reference.push_back(input.deepcopy(copies));
    }
    const torch::jit::Code code(subgraph, "reference");
    verdict =
        fmt::format("TorchScript {:.1f} us, ",
                    microseconds_of([&] { torch::jit::InterpreterState(code).run(reference); }));
  } catch (const std::exception&) {
    return group.runner().run(stack);  // which raises the error, if it is the program's
  }
  verdict += fmt::format("Braid {:.1f} us, ", microseconds_of([&] { group.runner().run(stack); }));
  try {
    const at::NoGradGuard no_grad;
    verdict += largest_difference(torch::jit::last(stack, reference.size()), reference);
  } catch (const std::exception&) {
    verdict += "results that cannot be compared";
  }
  log_section("comparison with TorchScript", verdict);
}

}  // namespace

Settings glow_settings(const Options& options, const GlowSwitches& switches) {
  Settings settings{options};
  if (switches.glow_groups) {
    settings.policy = {.kind = kGlowGroupKind,
                       .attributes_go_inside = true,
                       .host_nodes_go_inside = true,
                       .views_are_work = true,
                       .copies_count = true};
  }
  if (switches.convert_to_fp16) {
    settings.rounding = switches.clip_fp16 ? Rounding::SaturatedFloat16 : Rounding::Float16;
  }
  if (switches.print_indices) settings.hooks.before = print_node_indices;
  if (switches.remove_mutation) settings.hooks.rewrite = remove_mutation;
  if (switches.log_inventory) settings.hooks.after = log_operator_inventory;
  if (switches.compare) settings.hooks.call = run_and_compare;
  return settings;
}

}  // namespace braid::fuser
