#include "fuser/partition/loops.h"

#include <unordered_set>

#include <torch/csrc/jit/ir/constants.h>

#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using torch::jit::Use;

bool is_list(const Value* value) { return value->type()->kind() == c10::TypeKind::ListType; }

bool writes(const Node* node) {
  return node->maybeSchema() != nullptr && !node->inputs().empty() &&
         runtime::writes_first_argument(node);
}

bool appends(const Node* node) {
  return is_one_of(node, {aten::append, c10::Symbol::aten("extend"), aten::add_}) &&
         is_list(node->input(0));
}

bool is_tensors(const TypePtr& type) {
  return type->kind() == c10::TypeKind::TupleType
             ? std::ranges::all_of(type->containedTypes(), is_tensors)
             : type->kind() == c10::TypeKind::TensorType;
}

/// Follows views and in-place ops back to the tensor that they started from.
const Value* base_of(const Value* value) {
  while (is_view(value->node()) || writes(value->node())) value = value->node()->input(0);
  return value;
}

class Inspector {
 public:
  explicit Inspector(Node* loop) : loop_(loop), body_(loop->blocks()[0]) {}

  bool can_roll() {
    if (!torch::jit::constant_as<bool>(body_->outputs()[0]).value_or(false)) return false;
    bool rolls = only_indexes(body_->inputs()[0]);
    for (size_t index = 1; index < body_->inputs().size(); ++index)
      rolls = rolls && can_carry(body_->inputs()[index], body_->outputs()[index]);
    walk(body_, [&](Node* node) { rolls = rolls && can_run(node); });
    return rolls;
  }

 private:
  bool is_inside(const Value* value) const {
    return ancestor_in(body_, const_cast<Node*>(value->node())) != nullptr;
  }

  /// Whether the counter, and each sum or multiple of it, picks one entry or feeds arithmetic.
  bool only_indexes(const Value* counter) {
    return std::ranges::all_of(counter->uses(), [&](const Use& use) {
      const Node* user = use.user;
      if (is_one_of(user, {aten::select, aten::narrow, aten::slice})) {
        indexed_.insert(user);
        return use.offset >= 2 && is_tensor(user->input(0)) && !is_computed(user->input(0));
      }
      if (user->kind() == aten::__getitem__) return is_sequence(user->input(0));
      if (user->outputs().size() != 1 || user->maybeSchema() == nullptr) return false;
      if (is_tensor(user->output())) {
        return user->schema().arguments()[use.offset].type()->kind() == c10::TypeKind::NumberType;
      }
      return user->output()->type()->kind() == c10::TypeKind::IntType &&
             is_one_of(user, {aten::add, aten::sub, aten::mul, aten::neg, aten::__derive_index}) &&
             only_indexes(user->output());
    });
  }

  bool is_computed(const Value* tensor) const {
    const Value* base = base_of(tensor);
    return base->node()->owningBlock() == body_ || is_inside(base);
  }

  /// Whether the list's tensors lie in one array: it comes from `unbind`, or another loop fills it.
  static bool is_sequence(const Value* list) {
    const Node* maker = list->node();
    if (maker->kind() == aten::slice) return is_sequence(maker->input(0));
    return is_one_of(maker, {aten::unbind, prim::Loop}) ||
           (maker->kind() == prim::ListConstruct && maker->inputs().empty());
  }

  bool can_carry(const Value* current, const Value* next) const {
    if (is_list(current)) return base_of(next) == current;
    // What a step joins to its own state most often grows.
    const bool grows = next->node()->kind() == aten::cat &&
                       std::ranges::count(next->node()->input(0)->node()->inputs(), current) > 0;
    return is_tensors(current->type()) && !grows;
  }

  bool can_run(const Node* node) const {
    if (node->kind() == prim::Loop) return torch::jit::toIValue(node->input(0)).has_value();
    if (is_one_of(node, {aten::lstm, aten::gru, aten::rnn_tanh, aten::rnn_relu})) return false;
    if (!writes(node)) return !runtime::has_outs(node);
    const Value* base = base_of(node->input(0));
    if (is_inside(base) && base->node() != body_->param_node()) return true;
    if (!is_list(base)) return base->node() == body_->param_node() || writes_one_entry(node);

    const bool is_carried = base->node() == body_->param_node();
    return appends(node) && is_only_joined(base) &&
           (!is_carried || is_only_joined(loop_->output(base->offset() - 1)));
  }

  /// Whether the node writes to `x[t]`, and the loop has no other use for x.
  bool writes_one_entry(const Node* write) const {
    const Value* value = write->input(0);
    bool is_indexed = false;
    for (; is_inside(value); value = value->node()->input(0))
      is_indexed = is_indexed || indexed_.contains(value->node());
    const auto is_in_loop = [&](const Use& use) { return ancestor_in(body_, use.user) != nullptr; };
    return is_indexed && std::ranges::count_if(value->uses(), is_in_loop) == 1;
  }

  /// Whether the list is only filled, and then stacked or walked by another loop.
  bool is_only_joined(const Value* list) const {
    static const Symbol kReverse = Symbol::aten("reverse");
    return std::ranges::all_of(list->uses(), [&](const Use& use) {
      const Node* user = use.user;
      if (appends(user)) return is_only_joined(user->output());
      if (user == body_->return_node() || user == loop_) return true;
      if (ancestor_in(body_, use.user) != nullptr) return false;
      if (user->kind() == aten::slice) return is_only_joined(user->output());
      if (user->kind() == aten::__getitem__) return user->owningBlock() != loop_->owningBlock();
      return is_one_of(user, {aten::stack, aten::cat, aten::len, kReverse});
    });
  }

  Node* loop_;
  Block* body_;
  std::unordered_set<const Node*> indexed_;  ///< the views that the counter picks
};

}  // namespace

bool can_roll(Node* loop) { return Inspector(loop).can_roll(); }

}  // namespace braid::fuser
