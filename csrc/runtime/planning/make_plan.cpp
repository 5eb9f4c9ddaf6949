#include "runtime/planning/make_plan.h"

#include "codegen/jit.h"
#include "runtime/planning/planner.h"
#include "support/error.h"

namespace braid::runtime {
namespace {

/// Equalities that a walk finds let the next find a few more. Past the second, that is rare.
constexpr int kMostWalks = 4;

bool writes_arguments(const Computation& computation) {
  return !computation.written_leaves.empty() || !computation.results.assignments.empty();
}

class PlanMaker {
 public:
  PlanMaker(const Subgraph& subgraph, Signature& signature, const CompileOptions& options,
            const Weights& weights)
      : subgraph_(subgraph), signature_(signature), options_(options), weights_(weights) {}

  Plan make() {
    attempt({options_.rounding, /*rolls_loops=*/subgraph_.has_loops});
    if (plan_->refusal && !plan_->refusal->needs_extent && subgraph_.has_loops)
      attempt({options_.rounding, /*rolls_loops=*/false});
    guards_.symbols->seal();
    if (plan_->refusal) return {std::move(guards_), *std::move(plan_->refusal)};
    return {std::move(guards_), std::move(plan_->computation)};
  }

 private:
  /// Keeps the guards of an attempt that failed, since they are why a call comes this way.
  void attempt(const WalkOptions& options) {
    variables_.forget_operations();
    walk(options);
    // Whether inputs share memory matters only if they are written to, which a walk finds out.
    if (!plan_->refusal && !guards_.overlaps && writes_arguments(plan_->computation)) {
      guards_.overlaps = signature_.overlaps();
      if (!guards_.overlaps->empty()) walk(options);
    }
    if (!plan_->refusal) compile();
  }

  /// A guard may show that a symbol is a constant, as a weight's width does, or that it equals
  /// another. A further walk then starts from the simpler sizes.
  void walk(const WalkOptions& options) {
    for (int walks = 1;; ++walks) {
      variables_.begin_walk(plan_.emplace(guards_));
      walk_subgraph(subgraph_, signature_, weights_, options, variables_);
      if (!guards_.symbols->found_equalities() || walks == kMostWalks) return;
    }
  }

  void compile() {
    if (plan_->graph.outputs().empty() && plan_->graph.effects().empty()) return;
    const engine::Settings settings{.threads = guards_.modes.available_threads(),
                                    .options = options_};
    try {
      plan_->computation.executable = std::make_unique<engine::Executable>(
          plan_->graph, subgraph_.origin_names, settings, weights_.constants());
    } catch (const codegen::CodeForbidden& refusal) {
      TORCH_WARN_ONCE("Braid cannot run its kernels in this process, and runs PyTorch's own ops: ",
                      refusal.what());
      plan_->refusal = {refusal.what()};
    } catch (const Unsupported& refusal) {
      plan_->refusal = {refusal.what()};
    }
  }

  const Subgraph& subgraph_;
  Signature& signature_;
  const CompileOptions& options_;
  const Weights& weights_;
  Guards guards_{.modes = signature_.modes(), .words = signature_.words()};
  Variables variables_;
  std::optional<UnfinishedPlan> plan_;
};

}  // namespace

Plan make_plan(const Subgraph& subgraph, Signature& signature, const CompileOptions& options,
               const Weights& weights) {
  return PlanMaker(subgraph, signature, options, weights).make();
}

}  // namespace braid::runtime
