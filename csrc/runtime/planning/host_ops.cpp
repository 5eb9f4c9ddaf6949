#include "runtime/planning/host_ops.h"

#include <algorithm>

#include "ops/size_tensors.h"
#include "runtime/nodes.h"
#include "runtime/planning/shape_ops.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using ops::require;
using Inputs = std::span<const IValue>;
namespace aten = c10::aten;
namespace prim = c10::prim;

bool is_stand_in(const IValue& value) { return value.isTensor() || is_opaque(value); }

/// Whether the operator takes any type in this place, and so only moves what it is given.
bool is_generic(const Node* node, size_t index) {
  const auto& parameters = node->schema().arguments();
  return index < parameters.size() && parameters[index].type()->hasFreeVariables() &&
         node->kind() != aten::str;
}

/// A stand-in has none of the data of the value that it stands for.
void require_faithful_operands(const Node* node, Inputs inputs) {
  const c10::Symbol kind = node->kind();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const IValue& value = inputs[index];
    require((kind != aten::format && kind != aten::str) || !holds_anywhere(value, is_stand_in),
            "it prints a tensor or an object");
    require(!is_opaque(value) || is_generic(node, index), "it takes a value that is not compiled");
  }
}

IValue pack(const c10::TypePtr& type, Inputs parts) {
  std::vector<IValue> elements(parts.begin(), parts.end());
  if (const auto list = type->cast<c10::ListType>())
    return list_of(list->getElementType(), std::move(elements));
  return tuple_of(type->expect<c10::TupleType>(), std::move(elements));
}

bool is_instance(const Node* node, const IValue& value) {
  require(!is_opaque(value) && !is_container(value),
          "it tests the type of a container or an object");
  return std::ranges::any_of(node->tys(c10::attr::types), [&](const c10::TypePtr& type) {
    return present(value).type()->isSubtypeOf(*type);
  });
}

std::vector<IValue> evaluate_structural(const Node* node, Inputs inputs) {
  switch (node->kind()) {
    case prim::ListConstruct:
    case prim::TupleConstruct: return {pack(node->output()->type(), inputs)};
    case prim::ListUnpack:
    case prim::TupleUnpack: {
      const c10::ArrayRef<IValue> elements = elements_of(inputs[0]);
      require(elements.size() == node->outputs().size(), "it unpacks {} values into {}",
              elements.size(), node->outputs().size());
      return elements.vec();
    }
    case prim::TupleSlice: {
      const int64_t first = node->i(c10::attr::beg);
      const int64_t count = std::max<int64_t>(node->i(c10::attr::end) - first, 0);
      return {pack(node->output()->type(), elements_of(inputs[0]).slice(first, count))};
    }
    case prim::isinstance: return {is_instance(node, inputs[0])};
    case prim::unchecked_cast: return {inputs[0]};
    case prim::Uninitialized: return {IValue::uninitialized()};
    case prim::RaiseException: unsupported("the program raises an exception");
    default: unsupported("its object is not an input of the group");
  }
}

/// Indexing and unwrapping hand a variable on as it is, and `len` and `is` look at none.
std::optional<IValue> forward(const Node* node, Inputs inputs, StandIns& stand_ins) {
  const c10::Symbol kind = node->kind();
  if ((kind == aten::_unwrap_optional || kind == prim::unchecked_unwrap_optional) &&
      !inputs[0].isNone())
    return inputs[0];
  if (kind == aten::__is__ || kind == aten::__isnot__)
    return stand_ins.are_same(inputs[0], inputs[1]) == (kind == aten::__is__);
  if (inputs.empty() || !is_container(inputs[0])) return std::nullopt;
  const int64_t length = std::ssize(elements_of(inputs[0]));
  if (kind == aten::len) return length;
  if (kind != aten::__getitem__ && kind != prim::TupleIndex) return std::nullopt;
  const int64_t index = pinned(inputs[1]).toInt();
  require(index >= -length && index < length, "index {} is out of range", index);
  return elements_of(inputs[0])[index < 0 ? index + length : index];
}

/// `int(x)` and its like, of a tensor that sizes and literals decide.
IValue read_element(const Node* node, const IValue& stand_in, StandIns& stand_ins,
                    Variables& variables) {
  const ops::Tensor& tensor = stand_ins.tensor_behind(stand_in);
  const std::optional<IValue> known = stand_ins.on_host(stand_in);
  if (known && known->isTensor()) return evaluate_operator(node, {&*known, 1}, variables);

  const c10::TypeKind wanted = node->output()->type()->kind();
  const bool is_integer = !ir::is_float(tensor.dtype()) && tensor.dtype() != ir::DType::Bool;
  const bool gives_size =
      node->kind() == aten::Int || (is_integer && wanted != c10::TypeKind::FloatType);
  if (tensor.rank() == 0 && (gives_size || wanted == c10::TypeKind::BoolType)) {
    const bool gives_bool = wanted == c10::TypeKind::BoolType;
    const ir::DType type = gives_bool ? ir::DType::Bool : ir::DType::Int64;
    if (const std::optional<ir::Size> size = ops::size_held_by(tensor.read(type)))
      return gives_bool ? IValue(guard(*size != 0)) : variables.from_size(*size);
  }
  require(known.has_value(), "it reads a tensor's data");
  return evaluate_operator(node, {&*known, 1}, variables);
}

void note_list_write(const IValue& list, StandIns& stand_ins) {
  StandIns::ImportedObject* import = stand_ins.import_behind(list);
  if (import == nullptr) return;
  require(import->original.leaf.has_value(), "it writes to a constant of the graph");
  import->is_written = true;
}

/// The operator sees every variable's number, apart from those that it only moves.
torch::jit::Stack run_operator(const Node* node, Inputs operands) {
  torch::jit::Stack stack;
  for (size_t index = 0; const IValue& operand : operands) {
    stack.push_back(is_generic(node, index++) ? operand
                    : is_container(operand)   ? pinned(operand)
                                              : present(operand));
  }
  if (node->schema().is_vararg()) stack.emplace_back(std::ssize(operands));
  try {
    node->getOperation()(stack);
  } catch (const std::exception&) {
    std::ranges::for_each(operands, pinned);  // Other numbers may not raise.
    unsupported("it raises an exception");
  }
  return stack;
}

}  // namespace

std::vector<IValue> evaluate_on_host(const Node* node, Inputs inputs, StandIns& stand_ins,
                                     Variables& variables) {
  if (is_structural(node->kind())) return evaluate_structural(node, inputs);
  if (is_read(node)) return {read_element(node, inputs[0], stand_ins, variables)};
  require(is_host_op(node), "it has no lowering");
  if (std::optional<IValue> result = forward(node, inputs, stand_ins)) return {*std::move(result)};
  if (std::optional<IValue> result = evaluate_shape_op(node, inputs, stand_ins, variables))
    return {*std::move(result)};

  require_faithful_operands(node, inputs);
  if (writes_first_argument(node)) note_list_write(inputs[0], stand_ins);
  if (node->outputs().size() == 1 && std::ranges::none_of(inputs, is_container))
    return {evaluate_operator(node, inputs, variables)};

  for (size_t index = 0; index < inputs.size(); ++index) {
    if (is_generic(node, index)) continue;
    // The operator would write to a copy of a list that holds variables.
    const IValue numbers = pinned(inputs[index]);
    if (index > 0 || !writes_first_argument(node) || numbers.isSameIdentity(inputs[0])) continue;
    inputs[0].toList().clear();
    inputs[0].toList().append(numbers.toList());
  }
  return run_operator(node, inputs);
}

IValue evaluate_operator(const Node* node, Inputs operands, Variables& variables) {
  return variables.from_operation(node, operands, run_operator(node, operands).at(0));
}

}  // namespace braid::runtime
