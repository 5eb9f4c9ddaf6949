#include "codegen/kernels/accumulator.h"

#include "ir/build.h"

namespace braid::codegen {
namespace {

ir::DType accumulator_type(ir::Op op, ir::DType dtype, bool wide) {
  const bool rounds = dtype == ir::DType::Float32 && (op == ir::Op::Add || op == ir::Op::Mul);
  return wide && rounds ? ir::DType::Float64 : dtype;
}

}  // namespace

Accumulator::Accumulator(Builder& builder, ir::Op op, ir::DType dtype, unsigned lanes, bool wide)
    : builder_(&builder),
      op_(op),
      dtype_(dtype),
      held_as_(accumulator_type(op, dtype, wide)),
      lanes_(lanes),
      total_(builder, builder.constant(ir::identity_of(op, held_as_), held_as_, lanes)) {}

Vec Accumulator::apply(ir::Op op, ir::DType dtype, const std::vector<Vec>& operands) const {
  return emit_elementwise(*builder_, op, dtype, operands).result;
}

Vec Accumulator::convert(Vec value, ir::DType dtype) const {
  return value.dtype == dtype ? value : apply(ir::Op::Cast, dtype, {value});
}

Vec Accumulator::halve_down_to(Vec value, unsigned lanes) const {
  for (unsigned half = value.lanes() / 2; half >= lanes; half /= 2) {
    const Vec low{builder_->pick(value.value, 0, half), value.dtype};
    const Vec high{builder_->pick(value.value, half, half), value.dtype};
    value = apply(op_, value.dtype, {low, high});
  }
  return value;
}

void Accumulator::fold(Vec value, Lanes lanes) const {
  if (lanes.active != nullptr) {
    llvm::Value* identity = builder_->constant(ir::identity_of(op_, dtype_), dtype_, lanes.count);
    value.value = builder_->CreateSelect(lane_mask(*builder_, lanes), value.value, identity);
  }
  const Vec term = convert(halve_down_to(value, lanes_), held_as_);
  total_.set(apply(op_, held_as_, {{total_.get(), held_as_}, term}).value);
}

Vec Accumulator::by_lane() const { return convert({total_.get(), held_as_}, dtype_); }

Vec Accumulator::across_lanes() const {
  return convert(halve_down_to({total_.get(), held_as_}, 1), dtype_);
}

}  // namespace braid::codegen
