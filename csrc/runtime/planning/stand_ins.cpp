#include "runtime/planning/stand_ins.h"

#include <ATen/ops/scalar_tensor.h>

#include "runtime/nodes.h"

namespace braid::runtime {

c10::IValue StandIns::add_imported_tensor(ImportedTensor source) {
  return stand_in_for(imported_tensors_.emplace_back(std::move(source)).tensor);
}

c10::IValue StandIns::add_imported_object(ImportedObject import) {
  ImportedObject& added = imported_objects_.emplace_back(std::move(import));
  import_by_address_.emplace(added.stand_in.internalToPointer(), &added);
  return added.stand_in;
}

c10::IValue StandIns::stand_in_for(const ops::Tensor& tensor) {
  at::Tensor& stand_in = stand_in_by_identity_[tensor.identity()];
  if (!stand_in.defined()) {
    stand_in = at::detail::make_tensor<c10::TensorImpl>(
        c10::DispatchKeySet(c10::DispatchKey::CPU),
        c10::scalarTypeToTypeMeta(scalar_type_of(tensor.dtype())), c10::Device(c10::kCPU));
    tensor_by_stand_in_.emplace(stand_in.unsafeGetTensorImpl(), tensor);
  }
  return stand_in;
}

const ops::Tensor& StandIns::tensor_behind(const c10::IValue& stand_in) const {
  const auto found = tensor_by_stand_in_.find(stand_in.unsafeToTensorImpl());
  invariant(found != tensor_by_stand_in_.end(), "every planned tensor is a stand-in");
  return found->second;
}

bool StandIns::requires_grad(const ops::Tensor& tensor) const {
  // Even without grad mode, a view of a parameter says that it does.
  return tensor.needs_gradient() ||
         (tensor.source() >= 0 && !tensor.is_detached() &&
          imported_tensors_[tensor.source()].original.value.toTensor().requires_grad());
}

StandIns::ImportedObject* StandIns::import_behind(const c10::IValue& stand_in) {
  if (!is_container(stand_in) && !is_opaque(stand_in)) return nullptr;
  const auto found = import_by_address_.find(stand_in.internalToPointer());
  return found != import_by_address_.end() ? found->second : nullptr;
}

const StandIns::Original* StandIns::original_of(const ops::Tensor& tensor) const {
  if (tensor.source() < 0) return nullptr;
  const ImportedTensor& source = imported_tensors_[tensor.source()];
  return tensor.is_same(source.tensor) ? &source.original : nullptr;
}

bool StandIns::are_same(const c10::IValue& a, const c10::IValue& b) {
  if (a.isNone() || b.isNone()) return a.isSameIdentity(b);
  if (present(a).isBool() || present(b).isBool()) return pinned(a).isSameIdentity(pinned(b));
  ops::require(a.isTensor() && b.isTensor(), "it compares the identity of objects");
  const Original* first = original_of(tensor_behind(a));
  const Original* second = original_of(tensor_behind(b));
  if (first == nullptr || second == nullptr || first == second) return a.isSameIdentity(b);

  ops::require(first->leaf.has_value() == second->leaf.has_value(),
               "it compares the identity of an input and a constant");
  const bool holds = first->value.isSameIdentity(second->value);
  if (first->leaf) guards_.identities.push_back({*first->leaf, *second->leaf, holds});
  return holds;
}

ops::Argument StandIns::to_argument(const c10::IValue& value) {
  if (value.isTensor()) return tensor_behind(value);
  if (value.isList()) {
    return c10::fmap(elements_of(value), [&](const c10::IValue& x) { return to_argument(x); });
  }
  ScalarVariable* variable = variable_in(value);
  if (variable != nullptr && variable->as<ir::Size>() != nullptr) return size_of(value);
  return plain_argument(present(value), variable);
}

c10::IValue StandIns::from_argument(const ops::Argument& argument, const c10::TypePtr& type) {
  if (argument.is_none()) return {};
  if (!argument.is_list()) return stand_in_for(argument.tensor());
  const c10::TypePtr element_type = type->expectRef<c10::ListType>().getElementType();
  std::vector<c10::IValue> elements;
  for (const ops::Argument& element : argument.list())
    elements.push_back(from_argument(element, element_type));
  return list_of(element_type, std::move(elements));
}

std::optional<c10::IValue> StandIns::on_host(const c10::IValue& stand_in) const {
  const ops::Tensor& tensor = tensor_behind(stand_in);
  if (tensor.rank() > 0) return std::nullopt;
  const ir::Value element = tensor.read();
  std::optional<ir::Scalar> number = ir::as_literal(element);
  if (!number && tensor.source() >= 0 && !tensor.storage()->is_written())
    number = imported_tensors_[tensor.source()].number;
  if (!number) {
    const auto found = variable_by_node_.find(element->id);
    return found != variable_by_node_.end() ? std::optional(found->second) : std::nullopt;
  }

  const at::Scalar scalar = std::visit([](auto x) { return at::Scalar(x); }, *number);
  at::Tensor real = at::scalar_tensor(scalar, scalar_type_of(tensor.dtype()));
  real.unsafeGetTensorImpl()->set_wrapped_number(tensor.is_wrapped_number());
  return real;
}

void StandIns::set_on_host(const ops::Tensor& tensor, c10::IValue variable) {
  variable_by_node_.emplace(tensor.read()->id, std::move(variable));
}

}  // namespace braid::runtime
