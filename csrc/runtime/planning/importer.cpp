#include "runtime/planning/importer.h"

#include <map>

#include "ops/call.h"

namespace braid::runtime {
namespace {

using ops::require;
using ops::Storage;

}  // namespace

Importer::Importer(const Signature& signature, UnfinishedPlan& plan, StandIns& stand_ins,
                   ScalarVariables& variables)
    : leaves_(signature.leaves()), plan_(plan), stand_ins_(stand_ins), variables_(variables) {}

void Importer::place_overlapping_leaves() {
  std::map<size_t, int64_t> lengths;
  for (const auto& [leaf, anchor, bytes] : *plan_.guards.overlaps) {
    require(leaves_[leaf]->isTensor() && leaves_[anchor]->isTensor(), "one list is passed twice");
    const at::Tensor& tensor = leaves_[leaf]->toTensor();
    const at::Tensor& first = leaves_[anchor]->toTensor();
    require(tensor.dtype() == first.dtype() && bytes % tensor.element_size() == 0,
            "inputs share memory as different dtypes");
    placements_[leaf].offset = bytes / tensor.element_size();
    lengths[anchor] =
        std::max({lengths[anchor], span_of(first), placements_[leaf].offset + span_of(tensor)});
  }
  for (const auto& [anchor, length] : lengths)
    placements_[anchor].storage = input_storage(anchor, length);
  for (const Overlap& overlap : *plan_.guards.overlaps)
    placements_[overlap.leaf].storage = placements_[overlap.anchor].storage;
}

Evaluated Importer::next_root(bool feeds_read) {
  if (next_leaf_ == 0 && plan_.guards.overlaps) place_overlapping_leaves();
  return next_leaf(feeds_read);
}

void Importer::next_unpacked_weight(const Subgraph::Weight& weight) {
  unpacked_weights_[weight.tensor.unsafeToTensorImpl()] = next_root(weight.feeds_read);
}

void Importer::require_usable(const at::Tensor& tensor) const {
  require_plain(tensor);
  require(!tensor.requires_grad() || !plan_.guards.modes.is_grad_enabled,
          "a tensor requires a gradient");
}

Evaluated Importer::next_leaf(bool feeds_read) {
  const size_t leaf = next_leaf_++;
  const c10::IValue& value = *leaves_[leaf];
  if (value.isInt() || value.isDouble()) return variables_.from_leaf(leaf, value);
  if (is_container(value))
    return container({value, leaf}, [&](const c10::IValue&) { return next_leaf(false); });
  if (!value.isTensor()) return other({value, leaf});

  const at::Tensor& real = value.toTensor();
  require_usable(real);
  const auto shared = placements_.find(leaf);
  return tensor(
      {value, leaf},
      shared != placements_.end() ? shared->second : Placement{input_storage(leaf, span_of(real))},
      feeds_read && real.dim() == 0 ? std::optional(item_of(real)) : std::nullopt);
}

Evaluated Importer::constant(const c10::IValue& value) {
  if (value.isInt() || value.isDouble()) return {value};
  if (is_container(value))
    return container({value}, [&](const c10::IValue& element) { return constant(element); });
  if (!value.isTensor()) return other({value});

  const at::Tensor& real = value.toTensor();
  if (!real.defined()) return {};  // Old traces spell an absent optional tensor this way.
  const auto unpacked = unpacked_weights_.find(real.unsafeGetTensorImpl());
  if (unpacked != unpacked_weights_.end()) return unpacked->second;
  require_usable(real);
  require(fits_its_storage(real), "a tensor has no memory");
  const ir::DType type = dtype_of(real.scalar_type());
  const ir::Value contents =
      real.numel() == 1 ? ir::full(plan_.graph, item_of(real), type)
                        : ir::weight(plan_.graph, real.const_data_ptr(), type, span_of(real));
  return tensor({value}, {std::make_shared<Storage>(Storage::Kind::Constant, contents)},
                std::nullopt);
}

Evaluated Importer::container(StandIns::Original original,
                              const std::function<Evaluated(const c10::IValue&)>& import_element) {
  std::vector<c10::IValue> elements;
  std::vector<ScalarVariable*> variables;
  for (const c10::IValue& element : elements_of(original.value)) {
    Evaluated evaluated = import_element(element);
    elements.push_back(std::move(evaluated.value));
    variables.push_back(evaluated.variable);
  }
  c10::IValue copy = original.value.isList()
                         ? list_of(original.value.toList().elementType(), std::move(elements))
                         : tuple_of(nullptr, std::move(elements));
  return {
      stand_ins_.add_imported_object({std::move(original), std::move(copy), std::move(variables)})};
}

Evaluated Importer::other(StandIns::Original original) {
  const c10::IValue& value = original.value;
  if (value.isNone() || value.isBool() || value.isString() || value.isDevice()) return {value};
  c10::IValue capsule = c10::IValue::make_capsule(c10::make_intrusive<torch::CustomClassHolder>());
  return {stand_ins_.add_imported_object({std::move(original), std::move(capsule)})};
}

Evaluated Importer::tensor(StandIns::Original original, Placement placement,
                           std::optional<ir::Scalar> number) {
  const at::Tensor real = original.value.toTensor();
  const ir::Geometry geometry{real.sizes().vec(), real.strides().vec(), placement.offset};
  const ops::Tensor evaluated(std::move(placement.storage), geometry,
                              std::ssize(stand_ins_.imported_tensors()));
  if (real.unsafeGetTensorImpl()->is_wrapped_number()) evaluated.mark_as_wrapped_number();
  return {stand_ins_.add_imported_tensor({std::move(original), evaluated, geometry, number})};
}

std::shared_ptr<Storage> Importer::input_storage(size_t leaf, int64_t length) {
  const ir::DType type = dtype_of(leaves_[leaf]->toTensor().scalar_type());
  const ir::Value contents =
      ir::input(plan_.graph, std::ssize(plan_.computation.slots), type, length);
  plan_.computation.slots.push_back({Computation::Slot::Kind::Leaf, leaf});
  return std::make_shared<Storage>(Storage::Kind::Input, contents);
}

}  // namespace braid::runtime
