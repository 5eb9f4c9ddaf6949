#include "codegen/kernels/accumulator.h"

#include "ir/build.h"

namespace braid::codegen {
namespace {

ir::DType accumulator_type(ir::Op op, ir::DType dtype, bool wide) {
  const bool rounds = dtype == ir::DType::Float32 && (op == ir::Op::Add || op == ir::Op::Mul);
  return wide && rounds ? ir::DType::Float64 : dtype;
}

ir::DType bits_type(ir::DType dtype) {
  return dtype == ir::DType::Float64 ? ir::DType::Int64 : ir::DType::Int32;
}

}  // namespace

Accumulator::Accumulator(Builder& builder, ir::Op op, ir::DType dtype, unsigned lanes, bool wide)
    : builder_(&builder),
      op_(op),
      dtype_(dtype),
      held_as_(accumulator_type(op, dtype, wide)),
      lanes_(lanes),
      total_(builder, builder.constant(ir::identity_of(op, held_as_), held_as_, lanes)) {
  if (ir::is_float(dtype) && (op == ir::Op::Min || op == ir::Op::Max))
    met_nan_.emplace(builder, builder.constant(int64_t{0}, bits_type(dtype), lanes));
}

Vec Accumulator::combine(Vec a, Vec b) const {
  if (!met_nan_) return builder_->apply(op_, {a, b});
  const auto wins = op_ == ir::Op::Max ? llvm::CmpInst::FCMP_OGT : llvm::CmpInst::FCMP_OLT;
  return {builder_->CreateSelect(builder_->CreateFCmp(wins, b.value, a.value), b.value, a.value),
          a.dtype};
}

Vec Accumulator::halve_down_to(Vec value, unsigned lanes) const {
  for (unsigned half = value.lanes() / 2; half >= lanes; half /= 2) {
    value = combine({builder_->pick(value.value, 0, half), value.dtype},
                    {builder_->pick(value.value, half, half), value.dtype});
  }
  return value;
}

void Accumulator::fold(Vec value, Lanes lanes) const {
  Builder& b = *builder_;
  if (lanes.active != nullptr) {
    llvm::Value* identity = b.constant(ir::identity_of(op_, dtype_), dtype_, lanes.count);
    value.value = b.CreateSelect(lane_mask(b, lanes), value.value, identity);
  }
  for (unsigned first = 0; met_nan_ && first < lanes.count; first += 2 * lanes_) {
    const unsigned second = std::min(first + lanes_, lanes.count - lanes_);
    llvm::Value* either =
        b.CreateFCmpUNO(b.pick(value.value, first, lanes_), b.pick(value.value, second, lanes_));
    llvm::Value* before = met_nan_->get();
    met_nan_->set(b.CreateOr(before, b.CreateSExt(either, before->getType())));
  }
  total_.set(
      combine({total_.get(), held_as_}, builder_->cast(halve_down_to(value, lanes_), held_as_))
          .value);
}

Vec Accumulator::result(unsigned lanes) const {
  Builder& b = *builder_;
  Vec total = builder_->cast(halve_down_to({total_.get(), held_as_}, lanes), dtype_);
  if (!met_nan_) return total;
  llvm::Value* is_nan = b.CreateIsNeg(met_nan_->get());
  if (lanes < lanes_) is_nan = b.CreateOrReduce(is_nan);
  return {b.CreateSelect(is_nan, llvm::ConstantFP::getNaN(total.value->getType()), total.value),
          dtype_};
}

}  // namespace braid::codegen
