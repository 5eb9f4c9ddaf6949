#include "fuser/partition/placement.h"

#include <fmt/format.h>
#include <torch/csrc/jit/ir/constants.h>

#include "fuser/group_node.h"
#include "fuser/partition/cold_sides.h"

namespace braid::fuser {
namespace {

using runtime::Role;

// A plan holds a copy of a loop's body for each step.
constexpr int64_t kMostUnrolledSteps = 64;
// Keeps the copying of size arithmetic linear. Swin's window padding, the longest seen, takes 12.
constexpr int kLargestSizeExpression = 64;

Verdict outside(std::string reason) { return {Placement::Outside, std::move(reason)}; }

bool is_tensor_list(const Value* value) {
  return holds_containers(value->type()) && holds_tensors(value->type());
}

// A flag costs a plan for each of its values, which are few.
bool is_flag(const Value* value) {
  static const TypePtr flag = c10::OptionalType::create(c10::BoolType::get());
  return value->type()->isSubtypeOf(*flag);
}

bool is_number_constant(const Value* value) {
  const auto constant = torch::jit::toIValue(value);
  return constant && constant->isTensor() && constant->toTensor().dim() == 0;
}

bool has_plain_types(const Node* node) {
  const auto plain = [](const Value* value) { return is_plain(value->type()); };
  return std::ranges::all_of(node->inputs(), plain) && std::ranges::all_of(node->outputs(), plain);
}

}  // namespace

Placements::Placements(Graph& graph, const Aliases& aliases, const Settings& settings,
                       const NodeSet& out_of_range)
    : aliases_(aliases),
      settings_(settings),
      out_of_range_(out_of_range),
      cold_(cold_sides(graph, settings.absent_arguments)) {
  for (const Value* input : graph.inputs()) {
    set_source(input, is_tensor_list(input) ? Source::Structure
                      : is_flag(input)      ? Source::Sizes
                                            : Source::Call);
  }
  place_block(graph.block());
}

void Placements::place_block(Block* block) {
  for (Node* node : block->nodes()) {
    Verdict verdict = place(node);
    if (settings_.glow.groups && verdict.placement == Placement::Either) {
      verdict.placement = Placement::Inside;
    }
    verdicts_[node] = std::move(verdict);
  }
}

Verdict Placements::place(Node* node) {
  switch (node->kind()) {
    case prim::Constant:
    case prim::Uninitialized:
      set_source(node->output(), Source::Structure);
      if (node->kind() == prim::Constant && aliases_.may_change(node->output())) {
        return outside("the graph writes to it");
      }
      return {Placement::Copied};
    case prim::GetAttr: {
      const bool fixed = aliases_.is_fixed_attribute(node);
      set_source(node->output(), fixed ? Source::Structure : Source::Call);
      if (fixed && settings_.glow.groups) return {Placement::Copied};
      return outside("attributes are read outside groups");
    }
    case prim::If: return place_branch(node);
    case prim::Loop: return place_loop(node);
    default: break;
  }
  for (Block* block : node->blocks()) place_block(block);
  Verdict verdict = place_op(node);
  Source source = source_of(node->inputs());
  if (verdict.placement == Placement::Outside) source = std::max(source, Source::Call);
  if (is_one_of(node, {aten::__is__, aten::__isnot__})) source = std::min(source, Source::Sizes);
  if (node->inputs().empty() && node->kind() != prim::ListConstruct) {
    source = std::max(source, Source::Sizes);  // a mode, such as is_grad_enabled
  }
  for (const Value* output : node->outputs()) {
    const bool literal = node->kind() == prim::ListConstruct && is_tensor_list(output);
    set_source(output, literal ? Source::Structure : source);
  }
  return verdict;
}

Verdict Placements::place_op(Node* node) {
  for (const Value* output : node->outputs()) size_tensor_costs_.erase(output);
  if (is_group(node)) return outside("is a group already");
  if (is_one_of(node, {prim::RaiseException, aten::warn})) return outside("it is no kernel's work");
  if (auto reason = option_against(node)) return outside(*reason);
  const runtime::Support support = settings_.judge ? settings_.judge(node) : runtime::judge(node);
  if (support.role == Role::Unsupported) return outside(support.reason);
  if (!node->blocks().empty() || !has_plain_types(node)) {
    return outside("takes or gives a type that groups do not hold");
  }
  if (is_decided_by_loop_step(node)) {
    return outside("an integer that changes with each step of the loop decides it");
  }
  if (support.role == Role::Read) {
    const Value* tensor = node->input(0);
    if (size_tensor_costs_.contains(tensor) || is_number_constant(tensor)) {
      return {Placement::Either};
    }
    return outside("needs a tensor's data, which is unknown when a plan is made");
  }
  if (makes_size_tensor(node)) return {Placement::Copied};
  if (support.role == Role::Kernel) return {Placement::Inside};
  const bool builds = is_one_of(node, {prim::ListConstruct, prim::TupleConstruct, aten::append});
  return {builds ? Placement::Builder : Placement::Either};
}

Verdict Placements::place_branch(Node* node) {
  const Source condition = source_of(node->input());
  for (Block* side : node->blocks()) place_block(side);
  for (const Value* output : node->outputs()) {
    Source source = condition;
    for (Block* side : node->blocks()) {
      if (cold_.contains(side)) continue;
      source = std::max(source, source_of(side->outputs()[output->offset()]));
    }
    if (condition <= Source::Sizes && source == Source::Call && is_flag(output)) {
      source = Source::Sizes;
    }
    set_source(output, source);
  }
  if (condition > Source::Sizes) return outside("its condition depends on data or an argument");
  return place_whole(node);
}

Verdict Placements::place_loop(Node* node) {
  Block* body = node->blocks()[0];
  const Source steps = source_of(node->inputs().slice(0, 2));
  Verdict verdict = outside("its number of steps depends on data or an argument");
  if (steps <= Source::Sizes) {
    place_loop_body(node, steps);
    const bool few =
        steps == Source::Structure &&
        torch::jit::constant_as<int64_t>(node->input(0)).value_or(0) <= kMostUnrolledSteps;
    if (source_of(body->outputs()[0]) <= Source::Sizes) {
      verdict = few || !has_tensor_work(node) ? place_whole(node)
                                              : outside("it does tensor work over many steps");
    }
  }
  if (verdict.placement == Placement::Outside) place_loop_body(node, Source::LoopStep);

  Source result = std::max(source_of(node->inputs()), Source::Sizes);
  if (verdict.placement == Placement::Outside) {
    result = std::max(result, Source::Call);
  } else {
    result = std::max(result, source_of(body->outputs()));
  }
  for (const Value* output : node->outputs()) set_source(output, result);
  return verdict;
}

void Placements::place_loop_body(Node* loop, Source step) {
  Block* body = loop->blocks()[0];
  for (const Value* input : body->inputs()) {
    set_source(input, std::max(step, source_of(loop->input(input->offset() + 1))));
  }
  place_block(body);
}

Verdict Placements::place_whole(Node* node) {
  if (auto reason = option_against(node)) return outside(*reason);
  if (settings_.max_group_size) return outside("max_group_size is set");

  std::optional<std::string> obstacle;
  // Even a cold side must be fit to save, and must respect the options.
  walk(node, [&](Node* nested) {
    const bool exempt = is_one_of(nested, {prim::Constant, prim::Uninitialized}) ||
                        (settings_.glow.groups && nested->kind() == prim::GetAttr);
    const bool frozen = nested->kind() != prim::Constant || !aliases_.may_change(nested->output());
    const bool portable = nested->kind() != prim::PythonOp && !nested->hasAttribute(attr::Subgraph);
    if (!frozen || !portable || !has_plain_types(nested) || (!exempt && option_against(nested))) {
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
    if (source_of(node->input(i)) != Source::LoopStep) continue;
    if (!computes || i >= schema->arguments().size() ||
        schema->arguments()[i].type()->kind() != c10::TypeKind::NumberType) {
      return true;
    }
  }
  return false;
}

// The tracer does arithmetic on sizes in 0-dim tensors. Each group that needs one computes it
// afresh from the sizes, so that its plan can fold it.
bool Placements::makes_size_tensor(Node* node) {
  if (settings_.max_group_size || node->outputs().size() != 1) return false;
  const Value* output = node->output();
  if (!is_tensor(output)) return false;
  int cost = 1;
  for (const Value* input : node->inputs()) {
    if (const auto found = size_tensor_costs_.find(input); found != size_tensor_costs_.end()) {
      cost += found->second;
    } else if (holds_tensors(input->type()) && !is_number_constant(input)) {
      return false;
    }
  }
  const bool arithmetic =
      cost > 1 &&
      is_named(node,
               {"add",   "sub",   "rsub", "mul",    "div",   "floor_divide", "remainder", "fmod",
                "neg",   "abs",   "pow",  "sqrt",   "rsqrt", "reciprocal",   "floor",     "ceil",
                "trunc", "round", "to",   "detach", "clamp", "minimum",      "maximum",   "eq",
                "ne",    "lt",    "le",   "gt",     "ge"});
  if (node->kind() != prim::NumToTensor && !arithmetic) return false;
  if (cost > kLargestSizeExpression || aliases_.may_change(output) || is_returned(output)) {
    return false;
  }
  size_tensor_costs_[output] = cost;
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

Placements::Source Placements::source_of(const Value* value) const {
  const auto found = sources_.find(value);
  return found != sources_.end() ? found->second : Source::Call;
}

Placements::Source Placements::source_of(at::ArrayRef<Value*> values) const {
  Source source = Source::Structure;
  for (const Value* value : values) source = std::max(source, source_of(value));
  return source;
}

void Placements::set_source(const Value* value, Source source) {
  if (aliases_.is_edited(value)) source = std::max(source, Source::Sizes);
  // However a tensor was made, its metadata is part of every plan's signature.
  if (holds_tensors(value->type()) && !size_tensor_costs_.contains(value)) {
    source = is_tensor_list(value) ? std::min(source, Source::Sizes) : Source::Sizes;
  }
  sources_[value] = source;
}

}  // namespace braid::fuser
