#include "fuser/partition/variation.h"

namespace braid::fuser {
namespace {

using enum VariesWith;

bool is_tensor_list(const Value* value) {
  return holds_containers(value->type()) && holds_tensors(value->type());
}

// A flag costs a plan for each of its values, which are few.
bool is_flag(const Value* value) {
  static const TypePtr flag = c10::OptionalType::create(c10::BoolType::get());
  return value->type()->isSubtypeOf(*flag);
}

}  // namespace

Variation::Variation(const Graph& graph, const Aliases& aliases) : aliases_(aliases) {
  for (const Value* input : graph.inputs()) {
    set(input, is_tensor_list(input) ? Nothing : is_flag(input) ? Sizes : Call);
  }
}

VariesWith Variation::of(const Value* value) const {
  const auto found = causes_.find(value);
  return found != causes_.end() ? found->second : Call;
}

VariesWith Variation::of(at::ArrayRef<const Value*> values) const {
  VariesWith cause = Nothing;
  for (const Value* value : values) cause = std::max(cause, of(value));
  return cause;
}

void Variation::add_op(const Node* node, bool fuses, bool makes_size_tensor) {
  if (is_one_of(node, {prim::Constant, prim::Uninitialized})) return set(node->output(), Nothing);
  if (node->kind() == prim::GetAttr) {
    return set(node->output(), aliases_.is_fixed_attribute(node) ? Nothing : Call);
  }
  VariesWith cause = of(node->inputs());
  if (!fuses) cause = std::max(cause, Call);
  if (is_one_of(node, {aten::__is__, aten::__isnot__})) cause = std::min(cause, Sizes);
  if (node->inputs().empty() && node->kind() != prim::ListConstruct) {
    cause = std::max(cause, Sizes);  // a mode, such as is_grad_enabled
  }
  for (const Value* output : node->outputs()) {
    const bool literal = node->kind() == prim::ListConstruct && is_tensor_list(output);
    set(output, literal ? Nothing : cause, makes_size_tensor);
  }
}

void Variation::add_branch(const Node* branch, const std::unordered_set<const Block*>& cold) {
  const VariesWith condition = of(branch->input());
  for (const Value* output : branch->outputs()) {
    VariesWith cause = condition;
    for (const Block* side : branch->blocks()) {
      if (!cold.contains(side)) cause = std::max(cause, of(side->outputs()[output->offset()]));
    }
    if (condition <= Sizes && cause == Call && is_flag(output)) cause = Sizes;
    set(output, cause);
  }
}

void Variation::enter_loop(const Node* loop, VariesWith step) {
  for (const Value* input : loop->blocks()[0]->inputs()) {
    set(input, std::max(step, of(loop->input(input->offset() + 1))));
  }
}

void Variation::add_loop(const Node* loop, bool fuses) {
  const VariesWith body = fuses ? of(loop->blocks()[0]->outputs()) : Call;
  const VariesWith cause = std::max({of(loop->inputs()), Sizes, body});
  for (const Value* output : loop->outputs()) set(output, cause);
}

void Variation::set(const Value* value, VariesWith cause, bool is_size_tensor) {
  if (aliases_.is_edited(value)) cause = std::max(cause, Sizes);
  // However a tensor was made, its metadata is part of every plan's signature.
  if (holds_tensors(value->type()) && !is_size_tensor) {
    cause = is_tensor_list(value) ? std::min(cause, Sizes) : Sizes;
  }
  causes_[value] = cause;
}

}  // namespace braid::fuser
