#include "runtime/planning/make_plan.h"

#include "codegen/jit.h"
#include "runtime/planning/planner.h"
#include "support/error.h"

namespace braid::runtime {
namespace {

bool writes_arguments(const Computation& computation) {
  return !computation.written_leaves.empty() || !computation.results.assignments.empty();
}

void compile(UnfinishedPlan& plan, const Subgraph& subgraph, const CompileOptions& options,
             const Weights& weights) {
  if (plan.graph.outputs().empty() && plan.graph.effects().empty()) return;
  const engine::Settings settings{.threads = plan.guards.modes.available_threads(),
                                  .options = options};
  try {
    plan.computation.executable = std::make_unique<engine::Executable>(
        plan.graph, subgraph.origin_names, settings, weights.constants());
  } catch (const codegen::CodeForbidden& refusal) {
    TORCH_WARN_ONCE("Braid cannot run its kernels in this process, and runs PyTorch's own ops: ",
                    refusal.what());
    plan.refusal = {refusal.what()};
  } catch (const Unsupported& refusal) {
    plan.refusal = {refusal.what()};
  }
}

}  // namespace

Plan make_plan(const Subgraph& subgraph, Signature& signature, const CompileOptions& options,
               const Weights& weights) {
  // Whether inputs share memory matters only if they are written to, which a first walk finds out.
  std::optional<UnfinishedPlan> plan(std::in_place);
  walk_subgraph(subgraph, signature, options, weights, *plan);
  if (!plan->refusal && writes_arguments(plan->computation)) {
    const std::vector<Overlap>& overlaps = signature.overlaps();
    if (!overlaps.empty()) plan.emplace();
    plan->guards.overlaps = overlaps;
    if (!overlaps.empty()) walk_subgraph(subgraph, signature, options, weights, *plan);
  }
  if (!plan->refusal) compile(*plan, subgraph, options, weights);
  if (plan->refusal) return {std::move(plan->guards), *std::move(plan->refusal)};
  return {std::move(plan->guards), std::move(plan->computation)};
}

}  // namespace braid::runtime
