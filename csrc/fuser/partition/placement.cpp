#include "fuser/partition/placement.h"

#include <fmt/format.h>
#include <torch/csrc/jit/ir/constants.h>

#include "fuser/group_node.h"
#include "fuser/modules/panels.h"
#include "fuser/partition/cold_sides.h"
#include "fuser/partition/loops.h"
#include "fuser/precision/quantization_ops.h"
#include "fuser/saving/saved_form.h"
#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using runtime::Role;

// Keeps the copying of size arithmetic linear. Swin's window padding, the longest seen, takes 12.
constexpr int kLargestSizeExpression = 64;

Verdict outside(std::string reason) { return {Placement::Outside, std::move(reason)}; }

bool is_scalar(const TypePtr& type) {
  const auto optional = type->cast<c10::OptionalType>();
  return (optional ? optional->getElementType() : type)->kind() == c10::TypeKind::NumberType;
}

bool is_number_constant(const Value* value) {
  const auto constant = torch::jit::toIValue(value);
  return constant && constant->isTensor() && constant->toTensor().dim() == 0;
}

}  // namespace

Placements::Placements(Graph& graph, const Aliases& aliases, const Settings& settings,
                       const NodeSet& out_of_range)
    : aliases_(aliases),
      settings_(settings),
      out_of_range_(out_of_range),
      cold_(cold_sides(graph, settings.absent_arguments)),
      variation_(graph, aliases) {
  place_block(graph.block());
}

void Placements::place_block(Block* block) {
  for (Node* node : block->nodes()) {
    Verdict verdict = place(node);
    if (settings_.policy.host_nodes_go_inside && verdict.placement == Placement::Either) {
      verdict.placement = Placement::Inside;
    }
    verdicts_[node] = std::move(verdict);
  }
}

Verdict Placements::place(Node* node) {
  if (node->kind() == prim::If) return place_branch(node);
  if (node->kind() == prim::Loop) return place_loop(node);
  for (Block* block : node->blocks()) place_block(block);
  Verdict verdict = place_op(node);
  const bool size_tensor = node->outputs().size() == 1 && size_tensors_.contains(node->output());
  variation_.add_op(node, verdict.placement != Placement::Outside, size_tensor);
  return verdict;
}

Verdict Placements::place_op(Node* node) {
  if (node->kind() == prim::Constant && aliases_.may_change(node->output())) {
    return outside("the graph writes to it");
  }
  if (is_one_of(node, {prim::Constant, prim::Uninitialized})) return {Placement::Copied};
  if (node->kind() == prim::GetAttr) {
    const bool inside = settings_.policy.attributes_go_inside && aliases_.is_fixed_attribute(node);
    return inside ? Verdict{Placement::Copied} : outside("attributes are read outside groups");
  }
  // The body of a loop is placed a second time if the loop stays outside.
  for (const Value* output : node->outputs()) size_tensors_.erase(output);
  if (is_group(node)) return outside("is a group already");
  if (is_deferred_call(node)) return outside("it runs apart, so its body is fused by itself");
  if (is_one_of(node, {prim::RaiseException, aten::warn})) return outside("it is no kernel's work");
  if (auto reason = option_against(node)) return outside(*reason);
  const runtime::Support support = settings_.judge ? settings_.judge(node) : runtime::judge(node);
  if (support.role == Role::Unsupported) return outside(support.reason);
  if (!can_encode(node)) return outside("takes or gives a type that groups do not hold");
  if (is_decided_by_loop_step(node)) {
    return outside("an integer that changes with each step of the loop decides it");
  }
  if (support.role == Role::Read) {
    const Value* tensor = node->input(0);
    if (size_tensors_.contains(tensor) || is_number_constant(tensor)) {
      return {Placement::Either};
    }
    return outside("needs a tensor's data, which is unknown when a plan is made");
  }
  if (makes_size_tensor(node) || expands_weight(node)) return {Placement::Copied};
  if (support.role == Role::Kernel) return {Placement::Inside};
  const bool builds = is_one_of(node, {prim::ListConstruct, prim::TupleConstruct, aten::append});
  return {builds ? Placement::Builder : Placement::Either};
}

Verdict Placements::place_branch(Node* node) {
  for (Block* side : node->blocks()) place_block(side);
  variation_.add_branch(node, cold_);
  if (variation_.of(node->input()) > VariesWith::Sizes) {
    return outside("its condition depends on data or an argument");
  }
  return place_whole(node);
}

Verdict Placements::place_loop(Node* node) {
  Block* body = node->blocks()[0];
  const VariesWith steps = variation_.of({node->input(0), node->input(1)});
  Verdict verdict = outside("its number of steps depends on data or an argument");
  const bool rolls = can_roll(node);
  if (steps <= (rolls ? VariesWith::Call : VariesWith::Sizes)) {
    variation_.enter_loop(node, std::min(steps, VariesWith::Sizes));
    place_block(body);
    const bool few =
        steps == VariesWith::Nothing &&
        torch::jit::constant_as<int64_t>(node->input(0)).value_or(0) <= runtime::kMostUnrolledSteps;
    if (variation_.of(body->outputs()[0]) <= VariesWith::Sizes) {
      verdict = few || rolls || !has_tensor_work(node)
                    ? place_whole(node)
                    : outside("its many steps depend on each other in a way that is not compiled");
    }
  }
  const bool fuses = verdict.placement != Placement::Outside;
  if (!fuses) {
    variation_.enter_loop(node, VariesWith::LoopStep);
    place_block(body);
  }
  variation_.add_loop(node, fuses);
  return verdict;
}

Verdict Placements::place_whole(Node* node) {
  if (auto reason = option_against(node)) return outside(*reason);
  if (settings_.max_group_size) return outside("max_group_size is set");

  std::optional<std::string> obstacle;
  // Even a cold side must be fit to save, and must respect the options.
  walk(node, [&](Node* nested) {
    const bool exempt = is_one_of(nested, {prim::Constant, prim::Uninitialized}) ||
                        (settings_.policy.attributes_go_inside && nested->kind() == prim::GetAttr);
    const bool frozen = nested->kind() != prim::Constant || !aliases_.may_change(nested->output());
    const bool portable = nested->kind() != prim::PythonOp && can_encode(nested);
    if (!frozen || !portable || (!exempt && option_against(nested))) {
      obstacle = nested->kind().toQualString();
    }
  });
  for (const Block* block : node->blocks()) {
    if (cold_.contains(block)) continue;
    for (const Node* nested : block->nodes()) {
      if (verdicts_.at(nested).placement == Placement::Outside) {
        obstacle = nested->kind().toQualString();
      }
    }
  }
  if (obstacle) return outside(fmt::format("it holds {}, which cannot fuse", *obstacle));
  return {has_tensor_work(node) ? Placement::Inside : Placement::Either};
}

std::optional<std::string> Placements::option_against(const Node* node) const {
  if (out_of_range_.contains(node)) return "it lies outside start_index and end_index";
  if (!settings_.only && settings_.block.empty()) return std::nullopt;
  const std::string kind = node->kind().toQualString();
  if (settings_.block.contains(kind)) return "its kind is in the option block";
  if (settings_.only && !settings_.only->contains(kind))
    return "its kind is not in the option only";
  return std::nullopt;
}

// A plan is specialised on the integers that decide a shape or an index, so such a node would need
// one for each step. A number that only feeds tensor arithmetic is an argument of the kernel.
bool Placements::is_decided_by_loop_step(const Node* node) const {
  const c10::FunctionSchema* schema = node->maybeSchema();
  const bool computes = schema != nullptr && node->kind().is_aten() &&
                        std::ranges::any_of(node->inputs(), is_tensor) &&
                        std::ranges::any_of(node->outputs(), is_tensor);
  for (size_t i = 0; i < node->inputs().size(); ++i) {
    if (variation_.of(node->input(i)) != VariesWith::LoopStep) continue;
    if (!computes || i >= schema->arguments().size() || !is_scalar(schema->arguments()[i].type())) {
      return true;
    }
  }
  return false;
}

// A quantised or packed weight must reach its product in the same group, or all of it is converted
// on each call.
bool Placements::expands_weight(const Node* node) {
  const auto is_copied = [&](const Value* x) {
    return x->node()->kind() == prim::Constant || expanded_weights_.contains(x->node());
  };
  const bool goes_on = !node->inputs().empty() &&
                       expanded_weights_.contains(node->input(0)->node()) &&
                       (is_view(node) || node->kind() == aten::to);
  const bool expands =
      (goes_on || is_dequantize(node) || unpacks_panels(node)) && node->outputs().size() == 1 &&
      std::ranges::all_of(node->inputs(), is_copied) && !aliases_.is_written(node->input(0)) &&
      !aliases_.is_written(node->output()) && !aliases_.escapes(node->output());
  if (expands) expanded_weights_.insert(node);
  return expands;
}

// The tracer does arithmetic on sizes in 0-dim tensors. Each group that needs one computes it
// afresh from the sizes, so that its plan can fold it.
bool Placements::makes_size_tensor(Node* node) {
  if (settings_.max_group_size || node->outputs().size() != 1) return false;
  const Value* output = node->output();
  if (!is_tensor(output)) return false;
  int cost = 1;
  for (const Value* input : node->inputs()) {
    if (const auto found = size_tensors_.find(input); found != size_tensors_.end()) {
      cost += found->second;
    } else if (holds_tensors(input->type()) && !is_number_constant(input)) {
      return false;
    }
  }
  const bool arithmetic = cost > 1 && runtime::entry_of(node).computes_sizes;
  if (node->kind() != prim::NumToTensor && !arithmetic) return false;
  if (cost > kLargestSizeExpression || aliases_.may_change(output) || is_returned(output)) {
    return false;
  }
  size_tensors_[output] = cost;
  return true;
}

bool Placements::has_tensor_work(Node* node) const {
  return std::ranges::any_of(node->blocks(), [&](const Block* block) {
    return std::ranges::any_of(block->nodes(), [&](const Node* nested) {
      const Placement placement = verdicts_.at(nested).placement;
      return placement == Placement::Inside ||
             (placement == Placement::Outside && !cold_.contains(block));
    });
  });
}

}  // namespace braid::fuser
