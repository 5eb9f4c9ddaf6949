#pragma once

#include <algorithm>
#include <vector>

#include <ATen/core/ivalue.h>
#include <ATen/core/jit_type.h>

// TorchScript's lists and tuples, treated alike.

namespace braid::runtime {

inline bool is_container(const c10::IValue& value) { return value.isList() || value.isTuple(); }

inline c10::ArrayRef<c10::IValue> elements_of(const c10::IValue& container) {
  return container.isList() ? container.toListRef()
                            : container.toTupleRef().elements().asArrayRef();
}

/// Whether the value passes the test or, if it is a container, whether anything in it does.
template <typename Test>
bool holds_anywhere(const c10::IValue& value, Test test) {
  if (!is_container(value)) return static_cast<bool>(test(value));
  return std::ranges::any_of(elements_of(value),
                             [&](const c10::IValue& x) { return holds_anywhere(x, test); });
}

/// Calls `visit` on each tensor in the value, in order.
void for_each_tensor(const c10::IValue& value, const auto& visit) {
  if (value.isTensor()) visit(value);
  if (!is_container(value)) return;
  for (const c10::IValue& element : elements_of(value)) for_each_tensor(element, visit);
}

inline c10::IValue list_of(const c10::TypePtr& element_type, std::vector<c10::IValue> elements) {
  const c10::impl::GenericList list(element_type);
  list.reserve(elements.size());
  for (c10::IValue& element : elements) list.push_back(std::move(element));
  return list;
}

/// `type` matters only if it is a named tuple's, and may be null.
inline c10::IValue tuple_of(const c10::TupleTypePtr& type, std::vector<c10::IValue> elements) {
  if (type && type->schema()) return c10::ivalue::Tuple::createNamed(std::move(elements), type);
  return c10::ivalue::Tuple::create(std::move(elements));
}

/// A copy of the value, in which `replace` has been given each tensor in order.
c10::IValue with_tensors_replaced(const c10::IValue& value, const auto& replace) {
  if (value.isTensor()) return replace(value.toTensor());
  if (!is_container(value)) return value;
  std::vector<c10::IValue> elements;
  for (const c10::IValue& element : elements_of(value))
    elements.push_back(with_tensors_replaced(element, replace));
  return value.isList() ? list_of(value.toList().elementType(), std::move(elements))
                        : tuple_of(value.toTupleRef().type(), std::move(elements));
}

}  // namespace braid::runtime
