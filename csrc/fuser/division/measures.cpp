#include "fuser/division/measures.h"

#include <mutex>

#include <ATen/ATen.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include "ops/selection.h"
#include "runtime/nodes.h"

namespace braid::fuser {
namespace {

using Kind = ops::Measure::Kind;
using torch::jit::Stack;

constexpr auto kFromSchema = c10::AliasAnalysisKind::FROM_SCHEMA;

/// It never raises, so that invalid data gets the error of the op itself.
int64_t take_measure(const IValue& operand, Kind kind) {
  if (kind == Kind::Selected) {
    for (const IValue& index : operand.toListRef()) {
      if (index.isTensor() && index.toTensor().defined() && index.toTensor().dtype() == at::kBool)
        return take_measure(index, Kind::Nonzero);
    }
    return 0;
  }
  const at::Tensor& x = operand.toTensor();
  if (x.layout() != at::kStrided || !x.is_cpu() || x.is_quantized()) return -1;
  if (x.numel() == 0) return 0;
  if (kind == Kind::Nonzero) return x.ne(0).sum().item<int64_t>();
  if (!at::isIntegralType(x.scalar_type(), /*includeBool=*/true)) return -1;
  const at::Tensor counts = x.to(at::kLong);
  if (counts.min().item<int64_t>() < 0) return -1;
  return (kind == Kind::Repeats ? counts.sum() : counts.max() + 1).item<int64_t>();
}

const torch::jit::RegisterOperators kMeasure({torch::jit::Operator(
    "braid::measure(t operand, int kind) -> Tensor",
    [](Stack& stack) {
      const auto kind = static_cast<Kind>(torch::jit::pop(stack).toInt());
      stack.back() = at::scalar_tensor(take_measure(stack.back(), kind), at::kLong);
    },
    kFromSchema)});

/// In ATen, each of them is the op itself, which has no use for the extent.
void register_measured_ops() {
  for (const auto& [name, entry] : ops::op_table().entries()) {
    const Symbol kind = Symbol::fromQualString(name);
    for (const auto& op : torch::jit::getAllOperatorsFor(kind)) {
      const c10::FunctionSchema& schema = op->schema();
      const ops::Overload* overload = entry.find(schema.overload_name());
      if (overload == nullptr || !overload->measure) continue;
      std::vector<c10::Argument> arguments = schema.arguments();
      arguments.emplace_back(std::string(ops::kExtent), c10::IntType::get(), std::nullopt,
                             std::nullopt, /*kwarg_only=*/true);
      const auto run = [op](Stack& stack) {
        stack.pop_back();
        op->getOperation()(stack);
      };
      torch::jit::registerOperator({runtime::measured_kind(kind).toQualString(),
                                    schema.overload_name(), arguments, schema.returns(), run,
                                    kFromSchema});
    }
  }
}

bool is_surely_a_mask(const Value* value) {
  const Node* maker = value->node();
  if (is_one_of(maker, {aten::bitwise_not, aten::__and__, aten::__or__, aten::bitwise_and,
                        aten::bitwise_or}))
    return is_surely_a_mask(maker->input(0));
  return is_tensor(value) &&
         (value->type()->expectRef<c10::TensorType>().scalarType() == at::kBool ||
          is_one_of(maker, {aten::eq, aten::ne, aten::lt, aten::le, aten::gt, aten::ge}));
}

}  // namespace

bool surely_needs_extent(const Node* node) {
  const ops::Overload* overload = node->kind().is_aten() ? runtime::overload_of(node) : nullptr;
  if (overload == nullptr || !overload->measure) return false;
  if (node->kind() == aten::index) {
    const Node* list = node->input(1)->node();
    return list->kind() == prim::ListConstruct &&
           std::ranges::any_of(list->inputs(), is_surely_a_mask);
  }
  return overload->measure->kind == Kind::Nonzero;
}

Node* measure_before(Node* node) {
  static std::once_flag registered;
  std::call_once(registered, register_measured_ops);

  Graph& graph = *node->owningGraph();
  const torch::jit::WithInsertPoint before(node);
  const auto add = [&](Symbol kind, at::ArrayRef<Value*> inputs, const TypePtr& type) {
    Node* added = graph.insertNode(graph.create(kind, inputs));
    added->copyMetadata(node)->copyAttributes(*node);
    return added->output()->setType(type);
  };
  const auto [argument, kind] = *runtime::overload_of(node)->measure;
  Value* measure = add(
      Symbol::fromQualString("braid::measure"),
      {node->namedInput(std::string(argument)), graph.insertConstant(static_cast<int64_t>(kind))},
      c10::TensorType::get());
  Value* extent = add(aten::Int, {measure}, c10::IntType::get())->setDebugName("selected");

  std::vector<Value*> inputs = node->inputs().vec();
  inputs.push_back(extent);
  node->output()->replaceAllUsesWith(
      add(runtime::measured_kind(node->kind()), inputs, node->output()->type()));
  node->destroy();
  return extent->node();
}

}  // namespace braid::fuser
