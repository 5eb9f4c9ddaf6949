#include "runtime/results.h"

#include "runtime/gradients/backward.h"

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
    const auto [sizes, strides, offset] = look_up(item.window);
    tensor->set_sizes_and_strides(sizes, strides, offset);
    if (item.sibling && !tensor->is_inference())
      tensor->set_version_counter(earlier[*item.sibling].unsafeToTensorImpl()->version_counter());
    return at::Tensor(std::move(tensor));
  }

  /// Goes through the dispatcher, so that autograd knows the view from its base.
  c10::IValue operator()(const Results::View& item) const {
    const at::Tensor& base = earlier[item.base].toTensor();
    const auto [sizes, strides, offset] = look_up(item.window);
    const at::Tensor view = base.as_strided(sizes, strides, base.storage_offset() + offset);
    return item.is_detached ? view.detach() : view;
  }

  c10::IValue operator()(const Results::List& item) const {
    return list_of(item.element_type, gather(item.elements));
  }
  c10::IValue operator()(const Results::Tuple& item) const {
    return tuple_of(item.named_type, gather(item.elements));
  }

  c10::IValue operator()(const Results::Variable& item) const {
    return earlier[item.tensor].toTensor().requires_grad_();
  }
  c10::IValue operator()(const Results::Derivation& item) const {
    from.forward->save(gather(item.saved));
    from.forward->derive(item.node, gather(item.results), gather(item.sources));
    return {};
  }

  std::tuple<c10::IntArrayRef, c10::IntArrayRef, int64_t> look_up(Results::Window window) const {
    const int64_t* first = from.sizes.data() + window.first;
    return {{first, window.rank}, {first + window.rank, window.rank}, first[2 * window.rank]};
  }

  std::vector<c10::IValue> gather(const std::vector<size_t>& items) const {
    std::vector<c10::IValue> values;
    values.reserve(items.size());
    for (const size_t item : items) values.push_back(earlier[item]);
    return values;
  }
};

}  // namespace

Results::Window Results::add_window(const ir::Geometry& geometry) {
  const Window window{sizes.size(), geometry.sizes.size()};
  sizes.insert(sizes.end(), geometry.sizes.begin(), geometry.sizes.end());
  sizes.insert(sizes.end(), geometry.strides.begin(), geometry.strides.end());
  sizes.push_back(geometry.offset);
  return window;
}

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

}  // namespace braid::runtime
