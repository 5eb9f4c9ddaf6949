#include "fuser/partition/normalize.h"

#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/constant_propagation.h>

#include "fuser/class_code.h"
#include "fuser/group_node.h"
#include "fuser/layer_names.h"
#include "fuser/partition/checks.h"

namespace braid::fuser {
namespace {

using Values = std::vector<Value*>;

bool is_scalar(const Value* value) {
  return is_plain(value->type()) && !holds_tensors(value->type()) &&
         !holds_containers(value->type());
}

bool is_scalar_constant(const Value* value) {
  return value->node()->kind() == prim::Constant && is_scalar(value);
}

GraphPtr graph_of(torch::jit::Function* function) {
  if (function == nullptr || !function->isGraphFunction()) return nullptr;
  function->ensure_defined();
  return torch::jit::toGraphFunction(*function).graph();
}

std::optional<bool> is_none(const Value* value) {
  if (value->mustBeNone()) return true;
  if (c10::NoneType::get()->isSubtypeOf(*value->type())) return std::nullopt;
  return false;
}

/// Whether every value of the type has that very type when the graph runs.
bool is_exact(const TypePtr& type) {
  using enum c10::TypeKind;
  switch (type->kind()) {
    case TensorType:
    case IntType:
    case FloatType:
    case BoolType:
    case StringType:
    case NoneType: return true;
    case ListType:
    case DictType: return std::ranges::all_of(type->containedTypes(), is_exact);
    default: return false;
  }
}

class Normalizer {
 public:
  explicit Normalizer(const NormalizeHooks& hooks) : hooks_(hooks) {}

  GraphPtr run(Graph& source) {
    Frame frame;
    for (Value* input : source.inputs()) frame[input] = graph_->addInput()->copyMetadata(input);
    const auto checking = checking_nodes(source);
    for (Node* node : source.nodes()) {
      emit(node, frame);
      index_ += is_profile(node) || checking.contains(node) ? 0 : 1;
    }
    for (Value* output : source.outputs()) graph_->registerOutput(frame.at(output));
    return graph_;
  }

 private:
  using Frame = ValueMap<Value*>;

  static Values look_up(at::ArrayRef<Value*> values, const Frame& frame) {
    return c10::fmap(values, [&](Value* value) { return frame.at(value); });
  }

  Values emit_block(Block* block, Frame& frame) {
    for (Node* node : block->nodes()) emit(node, frame);
    return look_up(block->outputs(), frame);
  }

  Values emit_call(Graph& callee, at::ArrayRef<Value*> arguments) {
    Frame frame;
    for (Value* input : callee.inputs()) frame[input] = arguments.at(input->offset());
    return emit_block(callee.block(), frame);
  }

  void emit(Node* node, Frame& frame) {
    std::optional<Values> results = look_through(node, look_up(node->inputs(), frame), frame);
    if (!results) results = copy(node, frame);
    for (Value* output : node->outputs()) frame[output] = results->at(output->offset());
  }

  /// The results of a node that needs no copy.
  std::optional<Values> look_through(Node* node, const Values& inputs, Frame& frame) {
    switch (node->kind()) {
      case prim::CallFunction:
      case prim::CallMethod: return inline_call(node, inputs);
      case prim::If:
        if (const auto condition = torch::jit::constant_as<bool>(inputs[0])) {
          return emit_block(node->blocks()[*condition ? 0 : 1], frame);
        }
        return std::nullopt;
      case prim::profile:
      case prim::profile_ivalue: return inputs;
      case prim::unchecked_cast:
        if (!inputs[0]->type()->isSubtypeOf(*node->output()->type())) return std::nullopt;
        return inputs;
      case prim::TupleUnpack:
      case prim::TupleIndex: return tuple_elements(inputs);
      case aten::len: return length_of_empty_dict(node);
      case aten::__is__:
      case aten::__isnot__: return compare_with_none(node, inputs);
      case prim::isinstance: return test_of_known_type(node, inputs[0]);
      default:
        if (hooks_.open_deferred_calls && closed_body(node)) return open_call(node, inputs);
        if (hooks_.dissolve_groups && is_group(node)) return inline_group(node, inputs);
        return std::nullopt;
    }
  }

  std::optional<Values> inline_call(Node* node, at::ArrayRef<Value*> inputs) {
    GraphPtr callee;
    if (node->kind() == prim::CallFunction) {
      callee = graph_of(inputs[0]->type()->expectRef<c10::FunctionType>().function());
      inputs = inputs.slice(1);
    } else if (const auto type = inputs[0]->type()->cast<c10::ClassType>()) {
      callee = graph_of(type->findMethod(node->s(attr::name)));
    }
    if (!callee) return std::nullopt;
    const torch::jit::WithCurrentScope layer(*graph_, scope_for_call(*graph_, inputs));
    return emit_call(*callee, inputs);
  }

  Values inline_group(Node* node, at::ArrayRef<Value*> inputs) {
    const GroupPtr group = group_of(node);
    Graph& subgraph = *group->subgraph();
    Values results = emit_call(subgraph, inputs.slice(inputs.size() - subgraph.inputs().size()));
    if (results.size() == node->outputs().size()) return results;
    // A loaded node has exactly one output.
    if (results.empty()) return {graph_->insertConstant(IValue())};
    return {graph_->insertNode(graph_->createTuple(results))->output()};
  }

  Values open_call(Node* node, const Values& inputs) {
    Node* opened = graph_->insertNode(graph_->create(node->kind()))->copyMetadata(node);
    opened->output()->copyMetadata(node->output());
    Block* block = opened->addBlock();
    const torch::jit::WithInsertPoint inside(block);
    for (Value* result : emit_call(*closed_body(node), inputs)) block->registerOutput(result);
    if (hooks_.copied) hooks_.copied(node, opened, index_);
    return {opened->output()};
  }

  // Once a function is inlined, an argument that it declares as a Union often has one known type.
  // The other side of such a test casts the value to a type that it cannot have.
  std::optional<Values> test_of_known_type(const Node* node, const Value* value) {
    const TypePtr type = c10::unshapedType(value->type());
    const bool passes = std::ranges::any_of(
        node->tys(attr::types), [&](const TypePtr& tested) { return type->isSubtypeOf(*tested); });
    if (!passes && !is_exact(type)) return std::nullopt;
    return Values{graph_->insertConstant(passes)};
  }

  static std::optional<Values> tuple_elements(const Values& inputs) {
    Node* tuple = inputs[0]->node();
    if (tuple->kind() != prim::TupleConstruct) return std::nullopt;
    if (inputs.size() == 1) return tuple->inputs().vec();
    const auto size = static_cast<int64_t>(tuple->inputs().size());
    const auto index = torch::jit::constant_as<int64_t>(inputs[1]);
    if (!index || *index < -size || *index >= size) return std::nullopt;
    return Values{tuple->input((*index + size) % size)};
  }

  // As scripted transformer layers spell "this module has no hooks".
  std::optional<Values> length_of_empty_dict(Node* node) {
    const Node* maker = node->input()->node();
    if (maker->kind() != prim::DictConstruct || !maker->inputs().empty() ||
        node->input()->uses().size() > 1) {
      return std::nullopt;
    }
    return Values{graph_->insertConstant(0)};
  }

  std::optional<Values> compare_with_none(const Node* node, const Values& inputs) {
    const std::optional<bool> left = is_none(inputs[0]);
    const std::optional<bool> right = is_none(inputs[1]);
    if (!left || !right || (!*left && !*right)) return std::nullopt;
    return Values{graph_->insertConstant((*left == *right) == (node->kind() == aten::__is__))};
  }

  Values copy(Node* node, Frame& frame) {
    Node* copy = graph_->insertNode(
        graph_->createClone(node, [&](Value* value) { return frame.at(value); }, false));
    for (Block* block : node->blocks()) {
      Block* block_copy = copy->addBlock();
      for (Value* input : block->inputs())
        frame[input] = block_copy->addInput()->copyMetadata(input);
      const torch::jit::WithInsertPoint inside(block_copy);
      for (Value* output : emit_block(block, frame)) block_copy->registerOutput(output);
    }
    if (const std::optional<IValue> constant = evaluate(copy)) {
      if (const auto folded = torch::jit::tryInsertConstant(*graph_, *constant)) {
        if (copy->output()->hasDebugName()) (*folded)->setDebugName(copy->output()->debugName());
        copy->destroy();
        return {*folded};
      }
    }
    if (hooks_.copied) hooks_.copied(node, copy, index_);
    return copy->outputs().vec();
  }

  std::optional<IValue> evaluate(Node* node) const {
    if (node->kind() == prim::GetAttr && hooks_.attribute) return hooks_.attribute(node);
    const bool foldable = node->kind().is_aten() && !node->inputs().empty() &&
                          node->outputs().size() == 1 && is_scalar(node->output()) &&
                          std::ranges::all_of(node->inputs(), is_scalar_constant) &&
                          !node->hasSideEffects() && !node->isNondeterministic();
    if (!foldable) return std::nullopt;
    const auto results = torch::jit::runNodeIfInputsAreConstant(node);
    return results ? std::optional(results->front()) : std::nullopt;
  }

  const NormalizeHooks& hooks_;
  GraphPtr graph_ = make_keeper<Graph>();
  int64_t index_ = 0;
};

// What inlining and folding leave behind. Dead tensor ops stay, as they may raise.
void remove_leftovers(Block* block) {
  for (auto node = block->nodes().rbegin(); node != block->nodes().rend(); ++node) {
    for (Block* nested : node->blocks()) remove_leftovers(nested);
    const bool inert = is_one_of(*node, {prim::Constant, prim::GetAttr, prim::TupleConstruct,
                                         prim::ListConstruct, prim::DictConstruct});
    if (inert && !node->hasUses()) node.destroyCurrent();
  }
}

}  // namespace

GraphPtr normalize(Graph& source, const NormalizeHooks& hooks) {
  GraphPtr graph = Normalizer(hooks).run(source);
  remove_leftovers(graph->block());
  return graph;
}

}  // namespace braid::fuser
