#include "fuser/precision/emitter.h"

#include <torch/csrc/jit/frontend/error_report.h>

#include "fuser/precision/constants.h"
#include "runtime/nodes.h"
#include "runtime/tensors.h"

namespace braid::fuser {

IntegerRange IntegerRange::of(at::ScalarType dtype) {
  if (!c10::isIntegralType(dtype, /*includeBool=*/false) || c10::isBarebonesUnsignedType(dtype))
    throw Untranslated();
  const ir::DType type = runtime::dtype_of(dtype);
  return {dtype, std::get<int64_t>(ir::lowest(type)), std::get<int64_t>(ir::highest(type))};
}

bool Emitter::is_given(const std::string& name) const {
  return has(name) && !(*this)[name]->mustBeNone();
}

IValue Emitter::constant(const std::string& name) const {
  const std::optional<IValue> known = runtime::constant_of((*this)[name]);
  if (!known) throw Untranslated();
  return *known;
}

Value* Emitter::operator()(const std::string& op, const Arguments& arguments,
                           const Arguments& keywords) const {
  const bool is_qualified = op.find("::") != std::string::npos;
  const torch::jit::WithCurrentScope layer(graph_, node_->scope());
  try {
    return folded(graph_.insert(is_qualified ? Symbol::fromQualString(op) : Symbol::aten(op),
                                arguments, keywords, node_->sourceRange()));
  } catch (const torch::jit::ErrorReport&) {
    throw Untranslated();  // an argument's type is wider than the float op takes
  }
}

/// A view of a weight still shows a later write to it, so only views and numbers are worked out.
Value* Emitter::folded(Value* value) const {
  Constants constants([](const Node* node) {
    return is_one_of(node, {aten::reshape, aten::movedim, aten::scalar_tensor, aten::size,
                            aten::floordiv, prim::ListConstruct});
  });
  const std::optional<IValue> known = is_tensor(value) ? constants[value] : std::nullopt;
  if (!known || known->toTensor().requires_grad()) return value;
  value->node()->destroy();
  return graph_.insertConstant(*known);
}

Value* Emitter::list(const std::vector<Value*>& elements) const {
  const TypePtr type = c10::unshapedType(elements.at(0)->type());
  return graph_.insertNode(graph_.createList(type, elements))->output();
}

Value* Emitter::tensor(Value* number, at::ScalarType dtype) const {
  if (is_tensor(number)) return number;
  // A scripted module keeps its scale in a buffer, and reads that as a number.
  const Node* maker = number->node();
  if (is_one_of(maker, {aten::Float, aten::Int}) && is_tensor(maker->input(0)))
    return (*this)("reshape", {maker->inputs()[0], std::vector<int64_t>()});
  return (*this)("scalar_tensor", {number}, {{"dtype", dtype}});
}

Value* Emitter::quantize(Value* x, const Integers& like, const IntegerRange& range) const {
  if (like.axis != nullptr) x = (*this)("movedim", {x, like.axis, -1});
  Value* values = (*this)("braid::quantize", {x, like.scales, like.zero_points, range.dtype,
                                              range.least, range.greatest});
  return like.axis != nullptr ? (*this)("movedim", {values, -1, like.axis}) : values;
}

Value* Emitter::dequantize(const Integers& x) const {
  Value* values = x.axis != nullptr ? (*this)("movedim", {x.values, x.axis, -1}) : x.values;
  Value* floats = (*this)("braid::dequantize", {values, x.scales, x.zero_points});
  return x.axis != nullptr ? (*this)("movedim", {floats, -1, x.axis}) : floats;
}

void try_to_translate(Node* node, const std::function<void(const Emitter&)>& translate) {
  const Node* previous = node->prev();
  try {
    translate(Emitter(node));
  } catch (const Untranslated&) {
    while (node->prev() != previous) node->prev()->destroy();
  }
}

}  // namespace braid::fuser
