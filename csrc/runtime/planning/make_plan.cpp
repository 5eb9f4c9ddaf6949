#include "runtime/planning/make_plan.h"

#include "runtime/planning/planner.h"
#include "support/error.h"

namespace braid::runtime {

std::unique_ptr<Plan> make_plan(const Subgraph& subgraph, Signature& signature,
                                const CompileOptions& options, engine::ConstantPool& constants) {
  // Whether inputs share memory matters only if they are written to, which a first walk finds out.
  std::optional<ir::Graph> graph(std::in_place);
  std::unique_ptr<Plan> plan = plan_call(subgraph, signature, options, std::nullopt, *graph);
  if (!plan->refusal && (plan->writes_inputs || !plan->results.assignments.empty())) {
    plan->overlaps = signature.overlaps();
    if (!plan->overlaps->empty())
      plan = plan_call(subgraph, signature, options, plan->overlaps, graph.emplace());
  }
  if (plan->refusal || (graph->outputs().empty() && graph->effects().empty())) return plan;

  try {
    const engine::Settings settings{.threads = available_threads(), .options = options};
    plan->executable =
        std::make_unique<engine::Executable>(*graph, subgraph.origin_names, settings, constants);
  } catch (const Unsupported& refusal) {
    plan->refusal = {refusal.what()};
  }
  return plan;
}

}  // namespace braid::runtime
