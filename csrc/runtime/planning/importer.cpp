#include "runtime/planning/importer.h"

#include <map>

#include "ops/call.h"
#include "runtime/free_sizes.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using ops::require;
using ops::Storage;

ir::Geometry fixed_geometry(const at::Tensor& tensor) {
  return {ir::as_sizes(tensor.sizes()), ir::as_sizes(tensor.strides())};
}

/// One past the last element.
ir::Size end_of(const ir::Geometry& geometry) {
  return ir::is_empty(geometry.sizes) ? 0 : geometry.last() + 1;
}

}  // namespace

Importer::Importer(const Signature& signature, StandIns& stand_ins, Variables& variables)
    : signature_(signature),
      plan_(variables.plan()),
      stand_ins_(stand_ins),
      variables_(variables) {}

std::vector<IValue> Importer::roots(const Subgraph& subgraph,
                                    std::span<const Subgraph::Weight> unpacked_weights) {
  for (const Subgraph::Root& root : subgraph.roots) describe_next_leaf(root.name, root.use);
  first_weight_leaf_ = leaves_.size();
  for (const Subgraph::Weight& weight : unpacked_weights) describe_next_leaf("weight", weight.use);
  if (plan_.guards.overlaps) place_overlapping_leaves();

  std::vector<IValue> stand_ins(subgraph.roots.size());
  for (IValue& root : stand_ins) root = next_leaf();
  for (const Subgraph::Weight& weight : unpacked_weights)
    unpacked_weights_[weight.tensor.unsafeToTensorImpl()] = next_leaf();
  return stand_ins;
}

void Importer::describe_next_leaf(const std::string& name, Subgraph::Use use) {
  const IValue& value = *signature_.leaves()[leaves_.size()];
  leaves_.push_back({name, use});
  if (is_container(value)) {
    for (size_t index = 0; index < elements_of(value).size(); ++index)
      describe_next_leaf(fmt::format("{}[{}]", name, index), {});
  } else if (value.isTensor()) {
    const at::Tensor& real = value.toTensor();
    require_plain(real);
    leaves_.back().geometry = signature_.is_weight(*real.unsafeGetTensorImpl(), use)
                                  ? fixed_geometry(real)
                                  : free_geometry(real, name);
  }
}

/// Takes its symbols in the order of the signature's extents.
ir::Geometry Importer::free_geometry(const at::Tensor& tensor, const std::string& name) {
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  ir::Geometry geometry = fixed_geometry(tensor);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!is_free_extent(sizes, axis)) continue;
    geometry.sizes[axis] =
        variables_.next_extent(sizes[axis], fmt::format("{}.size({})", name, axis));
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (stride_rule(sizes, strides, axis) != kFreeStride) continue;
    geometry.strides[axis] =
        variables_.next_extent(strides[axis], fmt::format("{}.stride({})", name, axis));
  }
  // A stride follows from a smaller one.
  ir::Axes order = ir::all_axes(tensor.dim());
  std::ranges::sort(order, {}, [&](int64_t axis) { return strides[axis]; });
  for (const int64_t axis : order) {
    if (const int64_t inner = stride_rule(sizes, strides, axis); inner >= 0)
      geometry.strides[axis] = geometry.sizes[inner] * geometry.strides[inner];
  }
  return geometry;
}

void Importer::place_overlapping_leaves() {
  const auto& values = signature_.leaves();
  std::map<size_t, ir::Size> lengths;
  for (const auto& [leaf, anchor, bytes] : *plan_.guards.overlaps) {
    require(values[leaf]->isTensor() && values[anchor]->isTensor(), "one list is passed twice");
    const at::Tensor& tensor = values[leaf]->toTensor();
    require(
        tensor.dtype() == values[anchor]->toTensor().dtype() && bytes % tensor.element_size() == 0,
        "inputs share memory as different dtypes");
    leaves_[leaf].geometry.offset = bytes / tensor.element_size();
    ir::Size& length = lengths.try_emplace(anchor, end_of(leaves_[anchor].geometry)).first->second;
    length = max(length, end_of(leaves_[leaf].geometry));
  }
  for (const auto& [anchor, length] : lengths)
    leaves_[anchor].storage = input_storage(anchor, length);
  for (const Overlap& overlap : *plan_.guards.overlaps)
    leaves_[overlap.leaf].storage = leaves_[overlap.anchor].storage;
}

std::shared_ptr<Storage> Importer::input_storage(size_t leaf, const ir::Size& length) {
  const ir::DType type = dtype_of(signature_.leaves()[leaf]->toTensor().scalar_type());
  const ir::Value contents =
      ir::input(plan_.graph, std::ssize(plan_.computation.slots), type, length);
  plan_.computation.slots.push_back({Computation::Slot::Kind::Leaf, leaf});
  return std::make_shared<Storage>(Storage::Kind::Input, contents);
}

bool Importer::needs_gradient(const at::Tensor& tensor) const {
  return tensor.requires_grad() && plan_.guards.modes.is_grad_enabled;
}

IValue Importer::next_leaf() {
  const size_t leaf = next_leaf_++;
  const IValue& value = *signature_.leaves()[leaf];
  const auto& [name, use, geometry, shared] = leaves_[leaf];
  if (value.isInt() || value.isDouble()) return variables_.from_leaf(leaf, value, name);
  if (is_container(value))
    return container({value, leaf}, [&](const IValue&) { return next_leaf(); });
  if (!value.isTensor()) return other({value, leaf});

  const bool has_number = use.feeds_read && geometry.rank() == 0;
  return tensor({value, leaf}, shared ? shared : input_storage(leaf, end_of(geometry)), geometry,
                has_number ? std::optional(item_of(value.toTensor())) : std::nullopt);
}

IValue Importer::constant(const IValue& value) {
  if (value.isInt() || value.isDouble()) return value;
  if (is_container(value))
    return container({value}, [&](const IValue& element) { return constant(element); });
  if (!value.isTensor()) return other({value});

  const at::Tensor& real = value.toTensor();
  if (!real.defined()) return {};  // Old traces spell an absent optional tensor this way.
  const auto unpacked = unpacked_weights_.find(real.unsafeGetTensorImpl());
  if (unpacked != unpacked_weights_.end()) return unpacked->second;
  require_plain(real);
  require(fits_its_storage(real), "a tensor has no memory");
  const ir::DType type = dtype_of(real.scalar_type());
  const ir::Value contents =
      real.numel() == 1 ? ir::full(plan_.graph, item_of(real), type)
                        : ir::weight(plan_.graph, real.const_data_ptr(), type, span_of(real));
  return tensor({value}, std::make_shared<Storage>(Storage::Kind::Constant, contents),
                fixed_geometry(real), std::nullopt);
}

IValue Importer::container(StandIns::Original original,
                           const std::function<IValue(const IValue&)>& import_element) {
  std::vector<IValue> elements = c10::fmap(elements_of(original.value), import_element);
  IValue copy = original.value.isList()
                    ? list_of(original.value.toList().elementType(), std::move(elements))
                    : tuple_of(nullptr, std::move(elements));
  return stand_ins_.add_imported_object({std::move(original), std::move(copy)});
}

IValue Importer::other(StandIns::Original original) {
  const IValue& value = original.value;
  if (value.isNone() || value.isBool() || value.isString() || value.isDevice()) return value;
  IValue capsule = IValue::make_capsule(c10::make_intrusive<torch::CustomClassHolder>());
  return stand_ins_.add_imported_object({std::move(original), std::move(capsule)});
}

IValue Importer::tensor(StandIns::Original original, std::shared_ptr<Storage> storage,
                        const ir::Geometry& geometry, std::optional<ir::Scalar> number) {
  const ops::Tensor planned(std::move(storage), geometry,
                            std::ssize(stand_ins_.imported_tensors()));
  if (original.value.unsafeToTensorImpl()->is_wrapped_number()) planned.mark_as_wrapped_number();
  if (needs_gradient(original.value.toTensor())) {
    require(original.leaf && *original.leaf < first_weight_leaf_, "a constant requires a gradient");
    planned.make_variable();
  } else if (plan_.guards.modes.is_grad_enabled && original.value.toTensor().is_view()) {
    planned.storage()->mark_as_view();
  }
  return stand_ins_.add_imported_tensor({std::move(original), planned, planned.geometry(), number});
}

}  // namespace braid::runtime
