#include "runtime/planning/host_ops.h"

#include <algorithm>

#include "runtime/nodes.h"

namespace braid::runtime {
namespace {

using ops::require;
namespace aten = c10::aten;
namespace prim = c10::prim;

template <typename Test>
bool holds_anywhere(const c10::IValue& value, Test test) {
  if (!is_container(value)) return test(value);
  return std::ranges::any_of(elements_of(value),
                             [&](const c10::IValue& x) { return holds_anywhere(x, test); });
}

bool is_stand_in(const c10::IValue& value) { return value.isTensor() || value.isCapsule(); }

/// A stand-in has none of the data of the value that it stands for.
void require_faithful_operands(const Node* node, std::span<const Evaluated> inputs) {
  const c10::Symbol kind = node->kind();
  const auto& parameters = node->schema().arguments();
  for (size_t index = 0; index < inputs.size(); ++index) {
    const c10::IValue& value = inputs[index].value;
    require((kind != aten::format && kind != aten::str) || !holds_anywhere(value, is_stand_in),
            "it prints a tensor or an object");
    require(!value.isCapsule() || parameters[index].type()->hasFreeVariables(),
            "it takes a value that is not compiled");
  }
}

std::vector<Evaluated> unpack(const c10::IValue& container, size_t first, size_t count,
                              StandIns& stand_ins) {
  std::vector<Evaluated> elements;
  for (size_t index = first; index < first + count; ++index)
    elements.push_back(stand_ins.element(container, index));
  return elements;
}

c10::IValue pack(const c10::TypePtr& type, std::span<const Evaluated> parts) {
  std::vector<c10::IValue> elements;
  for (const Evaluated& part : parts) elements.push_back(part.pinned());
  if (const auto list = type->cast<c10::ListType>())
    return list_of(list->getElementType(), std::move(elements));
  return tuple_of(type->expect<c10::TupleType>(), std::move(elements));
}

bool is_instance(const Node* node, const c10::IValue& value) {
  require(!value.isCapsule() && !is_container(value),
          "it tests the type of a container or an object");
  return std::ranges::any_of(node->tys(c10::attr::types), [&](const c10::TypePtr& type) {
    return value.type()->isSubtypeOf(*type);
  });
}

std::vector<Evaluated> evaluate_structural(const Node* node, std::span<const Evaluated> inputs,
                                           StandIns& stand_ins) {
  switch (node->kind()) {
    case prim::ListConstruct:
    case prim::TupleConstruct: return {{pack(node->output()->type(), inputs)}};
    case prim::ListUnpack:
    case prim::TupleUnpack: {
      const size_t count = elements_of(inputs[0].value).size();
      require(count == node->outputs().size(), "it unpacks {} values into {}", count,
              node->outputs().size());
      return unpack(inputs[0].value, 0, count, stand_ins);
    }
    case prim::TupleSlice: {
      const int64_t first = node->i(c10::attr::beg);
      const int64_t count = std::max<int64_t>(node->i(c10::attr::end) - first, 0);
      return {{pack(node->output()->type(), unpack(inputs[0].value, first, count, stand_ins))}};
    }
    case prim::isinstance: return {{is_instance(node, inputs[0].value)}};
    case prim::unchecked_cast: return {inputs[0]};
    case prim::Uninitialized: return {{c10::IValue::uninitialized()}};
    case prim::RaiseException: unsupported("the program raises an exception");
    default: unsupported("its object is not an input of the group");
  }
}

/// Indexing and unwrapping hand a variable on as it is, and `len` and `is` look at none.
std::optional<Evaluated> forward(const Node* node, std::span<const Evaluated> inputs,
                                 StandIns& stand_ins) {
  const c10::Symbol kind = node->kind();
  if ((kind == aten::_unwrap_optional || kind == prim::unchecked_unwrap_optional) &&
      !inputs[0].value.isNone())
    return inputs[0];
  if (kind == aten::__is__ || kind == aten::__isnot__)
    return Evaluated{stand_ins.are_same(inputs[0].value, inputs[1].value) ==
                     (kind == aten::__is__)};
  if (inputs.empty() || !is_container(inputs[0].value)) return std::nullopt;
  const int64_t length = std::ssize(elements_of(inputs[0].value));
  if (kind == aten::len) return Evaluated{length};
  if (kind != aten::__getitem__ && kind != prim::TupleIndex) return std::nullopt;
  const int64_t index = inputs[1].pinned().toInt();
  require(index >= -length && index < length, "index {} is out of range", index);
  return stand_ins.element(inputs[0].value, index < 0 ? index + length : index);
}

c10::IValue known_operand(const Evaluated& input, const StandIns& stand_ins) {
  std::optional<at::Tensor> known = stand_ins.known_tensor(input.value);
  require(known.has_value(), "it reads a tensor's data");
  return *std::move(known);
}

void note_list_write(const c10::IValue& list, StandIns& stand_ins) {
  StandIns::ImportedObject* import = stand_ins.import_behind(list);
  if (import == nullptr) return;
  require(import->original.leaf.has_value(), "it writes to a constant of the graph");
  import->is_written = true;
}

}  // namespace

std::vector<Evaluated> evaluate_on_host(const Node* node, std::span<const Evaluated> inputs,
                                        StandIns& stand_ins, ScalarVariables& variables) {
  if (is_structural(node->kind())) return evaluate_structural(node, inputs, stand_ins);
  if (is_read(node)) return {{run_operator(node, {known_operand(inputs[0], stand_ins)})[0]}};
  require(is_host_op(node), "it has no lowering");
  if (std::optional<Evaluated> result = forward(node, inputs, stand_ins))
    return {*std::move(result)};

  require_faithful_operands(node, inputs);
  torch::jit::Stack stack;
  for (const Evaluated& input : inputs) {
    // Only an input's own numbers can vary, so a list that is built here needs no walk.
    const bool is_imported = stand_ins.import_behind(input.value) != nullptr;
    stack.push_back(is_imported ? stand_ins.pin(input) : input.value);
  }
  if (writes_first_argument(node)) note_list_write(stack[0], stand_ins);
  if (node->schema().is_vararg()) stack.emplace_back(std::ssize(inputs));

  const auto pin_inputs = [&] { std::ranges::for_each(inputs, &Evaluated::pinned); };
  try {
    stack = run_operator(node, std::move(stack));
  } catch (const Unsupported&) {
    pin_inputs();  // Other numbers may not raise.
    throw;
  }
  if (stack.size() == 1) return {variables.from_operation(node, inputs, std::move(stack[0]))};
  pin_inputs();
  std::vector<Evaluated> outputs;
  for (c10::IValue& value : stack) outputs.push_back({std::move(value)});
  return outputs;
}

torch::jit::Stack run_operator(const Node* node, torch::jit::Stack stack) {
  try {
    node->getOperation()(stack);
  } catch (const std::exception&) {
    unsupported("it raises an exception");
  }
  return stack;
}

}  // namespace braid::runtime
