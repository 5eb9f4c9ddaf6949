#include "runtime/planning/shape_ops.h"

#include <algorithm>

#include "ops/call.h"
#include "runtime/nodes.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using Inputs = std::span<const IValue>;
namespace aten = c10::aten;

IValue list_of_sizes(const ir::Shape& sizes, Variables& variables) {
  return list_of(c10::IntType::get(),
                 c10::fmap(sizes, [&](const ir::Size& x) { return variables.from_size(x); }));
}

std::optional<IValue> ask_tensor(c10::Symbol kind, const ops::Tensor& tensor, Inputs arguments,
                                 Variables& variables) {
  const auto one_or_all = [&](const ir::Shape& sizes) {
    if (arguments.empty()) return list_of_sizes(sizes, variables);
    ops::require(!sizes.empty(), "a 0-dim tensor has no dims");
    return variables.from_size(sizes[ops::wrap_axis(pinned(arguments[0]).toInt(), tensor.rank())]);
  };
  switch (kind) {
    case aten::size:
    case aten::sym_size: return one_or_all(tensor.sizes());
    case aten::stride:
    case aten::sym_stride: return one_or_all(tensor.strides());
    case aten::numel:
    case aten::sym_numel: return variables.from_size(tensor.numel());
    case aten::len: return variables.from_size(tensor.size(0));
    case aten::dim: return tensor.rank();
    case aten::is_contiguous: {
      const ops::Argument format =
          plain_argument(arguments.empty() ? IValue() : pinned(arguments[0]));
      return is_contiguous(tensor, format.memory_format_or(ops::MemoryFormat::Contiguous));
    }
    default: return std::nullopt;
  }
}

bool is_list_of_integers(const IValue& value) {
  return value.isList() && value.toList().elementType()->kind() == c10::TypeKind::IntType;
}

std::optional<IValue> combine_lists(c10::Symbol kind, Inputs lists, Variables& variables) {
  static const c10::Symbol kSize = c10::Symbol::aten("Size");
  static const c10::Symbol kInferSize = c10::Symbol::aten("_infer_size");
  const auto sizes = [&](size_t index) { return c10::fmap(elements_of(lists[index]), size_of); };
  if (kind == aten::eq || kind == aten::ne)
    return ir::guard_equal(sizes(0), sizes(1)) == (kind == aten::eq);
  if (kind == kSize) return lists[0];
  if (kind == kInferSize) return list_of_sizes(ir::broadcast_shapes(sizes(0), sizes(1)), variables);
  if (kind != aten::sum) return std::nullopt;
  ir::Size sum = 0;
  for (const ir::Size& size : sizes(0)) sum += size;
  return variables.from_size(sum);
}

}  // namespace

std::optional<IValue> evaluate_shape_op(const Node* node, Inputs inputs, const StandIns& stand_ins,
                                        Variables& variables) {
  if (inputs.empty()) return std::nullopt;
  if (inputs[0].isTensor()) {
    const ops::Tensor& tensor = stand_ins.tensor_behind(inputs[0]);
    if (node->kind() == c10::prim::requires_grad) return stand_ins.requires_grad(tensor);
    return ask_tensor(node->kind(), tensor, inputs.subspan(1), variables);
  }
  const auto holds_variable = [](const IValue& list) { return holds_anywhere(list, variable_in); };
  if (std::ranges::all_of(inputs, is_list_of_integers) &&
      std::ranges::any_of(inputs, holds_variable)) {
    return combine_lists(node->kind(), inputs, variables);
  }
  return std::nullopt;
}

}  // namespace braid::runtime
