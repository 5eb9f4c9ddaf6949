#include "ops/pointwise.h"

#include "ops/promotion.h"

namespace braid::ops {
namespace {

bool contains(Domain domain, DType type) {
  switch (domain) {
    case Domain::Numbers: return type != DType::Bool;
    case Domain::Floats: return ir::is_float(type);
    case Domain::Bits: return !ir::is_float(type);
    case Domain::Integers: return !ir::is_float(type) && type != DType::Bool;
    default: return true;
  }
}

std::vector<Tensor> leading_operands(const Call& call, int count) {
  std::vector<Tensor> tensors;
  tensors.reserve(count);
  for (int index = 0; index < count; ++index) tensors.push_back(call[index].operand(call.graph));
  return tensors;
}

}  // namespace

Operands::Operands(const Call& call, Domain domain, std::vector<Tensor> tensors)
    : tensors_(std::move(tensors)), dtype_(result_type(tensors_, call.modes.default_dtype)) {
  if (domain == Domain::AsFloats && !ir::is_float(dtype_)) dtype_ = call.modes.default_dtype;
  require(contains(domain, dtype_), "it does not take {}", ir::name_of(dtype_));
}

Operands::Operands(const Call& call, Domain domain, int count)
    : Operands(call, domain, leading_operands(call, count)) {}

Value Operands::operator[](int index) const { return rounded(tensors_[index].read()); }

Value Operands::unrounded(int index) const {
  const Tensor& x = tensors_[index];
  return same(x.numel(), 1) ? x.read(ir::compute_type(dtype_)) : (*this)[index];
}

Value Operands::rounded(Value x) const {
  return ir::cast(ir::cast(x, dtype_), ir::compute_type(dtype_));
}

Tensor Operands::result(Value value) const {
  std::vector<Geometry> geometries;
  geometries.reserve(tensors_.size());
  for (const Tensor& x : tensors_) geometries.push_back(geometry_as(x, dtype_));
  return elementwise_result(value->dtype == DType::Bool ? value : ir::cast(value, dtype_),
                            geometries);
}

Geometry geometry_as(const Tensor& x, DType type) {
  return x.dtype() == type ? x.geometry() : Geometry{x.sizes(), strides_like(x)};
}

Tensor elementwise_result(Value value, std::span<const Geometry> operands) {
  Shape shape;
  for (const Geometry& x : operands) shape = ir::broadcast_shapes(shape, x.sizes);
  return make_tensor(ir::expand(value, checked_shape(shape)), elementwise_strides(shape, operands));
}

Lowering unary(Domain domain, ir::Op op) {
  return unary(domain, [op](Value x) { return ir::apply(op, {x}); });
}

Lowering unary(Domain domain, std::function<Value(Value)> formula) {
  return unary(domain, [formula = std::move(formula)](Value x, const Call&) { return formula(x); });
}

Lowering unary(Domain domain, std::function<Value(Value, const Call&)> formula) {
  return [domain, formula = std::move(formula)](const Call& call) -> Argument {
    const Operands x(call, domain, 1);
    return x.result(formula(x[0], call));
  };
}

Lowering binary(Domain domain, ir::Op op) {
  return binary(domain, [op](Value a, Value b) { return ir::apply(op, a, b); });
}

Lowering binary(Domain domain, std::function<Value(Value, Value)> formula) {
  return [domain, formula = std::move(formula)](const Call& call) -> Argument {
    const Operands x(call, domain, 2);
    return x.result(formula(x[0], x[1]));
  };
}

Lowering preserving_strides(Lowering lowering) {
  return [lowering = std::move(lowering)](const Call& call) -> Argument {
    return make_tensor(lowering(call).tensor().read(), strides_like(call.self()));
  };
}

}  // namespace braid::ops
