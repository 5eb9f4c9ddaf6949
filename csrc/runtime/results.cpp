#include "runtime/results.h"

namespace braid::runtime {
namespace {

struct Assembler {
  const Results::Ingredients& from;
  const std::vector<c10::IValue>& earlier;

  c10::IValue operator()(const Results::Constant& item) const { return item.value; }
  c10::IValue operator()(const Results::Leaf& item) const { return *from.leaves[item.index]; }
  c10::IValue operator()(const Results::Number& item) const {
    return from.registers[item.scalar_register];
  }

  c10::IValue operator()(const Results::NewTensor& item) const {
    auto tensor = c10::make_intrusive<c10::TensorImpl, c10::UndefinedTensorImpl>(
        c10::Storage(from.buffers[item.buffer]), c10::DispatchKeySet(c10::DispatchKey::CPU),
        item.dtype);
    const auto& [sizes, strides, offset] = item.geometry;
    tensor->set_sizes_and_strides(c10::IntArrayRef(sizes), c10::IntArrayRef(strides), offset);
    if (item.sibling && !tensor->is_inference())
      tensor->set_version_counter(earlier[*item.sibling].unsafeToTensorImpl()->version_counter());
    return at::Tensor(std::move(tensor));
  }

  /// Goes through the dispatcher, so that autograd knows the view from its base.
  c10::IValue operator()(const Results::View& item) const {
    const at::Tensor& base = earlier[item.base].toTensor();
    const auto& [sizes, strides, offset] = item.geometry;
    const at::Tensor view = base.as_strided(sizes, strides, base.storage_offset() + offset);
    return item.is_detached ? view.detach() : view;
  }

  c10::IValue operator()(const Results::List& item) const {
    return list_of(item.element_type, gather(item.elements));
  }
  c10::IValue operator()(const Results::Tuple& item) const {
    return tuple_of(item.named_type, gather(item.elements));
  }

  std::vector<c10::IValue> gather(const std::vector<size_t>& items) const {
    std::vector<c10::IValue> values;
    values.reserve(items.size());
    for (const size_t item : items) values.push_back(earlier[item]);
    return values;
  }
};

}  // namespace

void Results::assemble(const Ingredients& from, std::vector<c10::IValue>& values) const {
  const Assembler assembler{from, values};
  for (const Item& item : items) values.push_back(std::visit(assembler, item));
  // Last, because the leaves point into these lists.
  for (const Assignment& assignment : assignments) {
    const c10::impl::GenericList list = values[assignment.list].toList();
    list.clear();
    list.append(values[assignment.contents].toList());
  }
}

c10::IValue list_of(const c10::TypePtr& element_type, std::vector<c10::IValue> elements) {
  c10::impl::GenericList list(element_type);
  list.reserve(elements.size());
  for (c10::IValue& element : elements) list.push_back(std::move(element));
  return list;
}

c10::IValue tuple_of(const c10::TupleTypePtr& type, std::vector<c10::IValue> elements) {
  if (type && type->schema()) return c10::ivalue::Tuple::createNamed(std::move(elements), type);
  return c10::ivalue::Tuple::create(std::move(elements));
}

}  // namespace braid::runtime
