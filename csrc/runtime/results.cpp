#include "runtime/results.h"

namespace braid::runtime {
namespace {

struct Assembler {
  const Results::Ingredients& from;
  const std::vector<c10::IValue>& earlier;

  c10::IValue operator()(const Results::Constant& piece) const { return piece.value; }
  c10::IValue operator()(const Results::Leaf& piece) const { return *from.leaves[piece.index]; }
  c10::IValue operator()(const Results::Number& piece) const {
    return from.registers[piece.scalar_register];
  }

  c10::IValue operator()(const Results::NewTensor& piece) const {
    auto tensor = c10::make_intrusive<c10::TensorImpl, c10::UndefinedTensorImpl>(
        c10::Storage(from.buffers[piece.buffer]), c10::DispatchKeySet(c10::DispatchKey::CPU),
        piece.dtype);
    const auto& [sizes, strides, offset] = piece.geometry;
    tensor->set_sizes_and_strides(c10::IntArrayRef(sizes), c10::IntArrayRef(strides), offset);
    if (piece.sibling && !tensor->is_inference())
      tensor->set_version_counter(earlier[*piece.sibling].unsafeToTensorImpl()->version_counter());
    return at::Tensor(std::move(tensor));
  }

  /// Goes through the dispatcher, so that autograd knows the view from its base.
  c10::IValue operator()(const Results::View& piece) const {
    const at::Tensor& base = earlier[piece.base].toTensor();
    const auto& [sizes, strides, offset] = piece.geometry;
    const at::Tensor view = base.as_strided(sizes, strides, base.storage_offset() + offset);
    return piece.is_detached ? view.detach() : view;
  }

  c10::IValue operator()(const Results::List& piece) const {
    return list_of(piece.element_type, gather(piece.elements));
  }
  c10::IValue operator()(const Results::Tuple& piece) const {
    return tuple_of(piece.named_type, gather(piece.elements));
  }

  std::vector<c10::IValue> gather(const std::vector<size_t>& pieces) const {
    std::vector<c10::IValue> values;
    values.reserve(pieces.size());
    for (const size_t piece : pieces) values.push_back(earlier[piece]);
    return values;
  }
};

}  // namespace

void Results::assemble(const Ingredients& from, std::vector<c10::IValue>& values) const {
  const Assembler assembler{from, values};
  for (const Piece& piece : pieces) values.push_back(std::visit(assembler, piece));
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
