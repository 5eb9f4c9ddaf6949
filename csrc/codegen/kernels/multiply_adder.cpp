#include "codegen/kernels/multiply_adder.h"

#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Module.h>

#include "codegen/instruction_set.h"
#include "support/error.h"

namespace braid::codegen {

MultiplyAdder::MultiplyAdder(Builder& builder, const ir::MultiplyAdd& way, unsigned lanes)
    : b_(builder), way_(way), lanes_(lanes), terms_(static_cast<unsigned>(way.terms)) {
  invariant(way.rows == 1, "tile instructions have no emitter");
}

Vec MultiplyAdder::broadcast_a(llvm::Value* address) const {
  if (terms_ == 1) return b_.widen(load(b_, {way_.a, address}, {}), lanes_);
  // The terms move as one integer, so that a single load broadcasts them.
  llvm::Value* terms = b_.CreateAlignedLoad(b_.getIntNTy(terms_ * ir::traits(way_.a).bits), address,
                                            llvm::Align(ir::size_of(way_.a)));
  return {b_.CreateBitCast(b_.CreateVectorSplat(lanes_, terms),
                           llvm::FixedVectorType::get(b_.memory_type(way_.a), lanes_ * terms_)),
          way_.a};
}

Vec MultiplyAdder::load_a(llvm::Value* address, llvm::Value* active) const {
  return load(b_, {way_.a, address}, {lanes_ * terms_, active});
}

Vec MultiplyAdder::load_b(llvm::Value* address, llvm::Value* active) const {
  return b_.cast(load(b_, {way_.stored_b, address}, {lanes_ * terms_, active}), way_.b);
}

Vec MultiplyAdder::load_part_of_b(llvm::Value* address, int64_t part) const {
  Vec step =
      load(b_, {way_.stored_b, address}, {lanes_ * static_cast<unsigned>(way_.stored(way_.depth))});
  if (way_.b_per_element == 2) {
    // There is no shift of bytes, and the mask drops what a shift of words brings in.
    llvm::Value* words =
        b_.CreateBitCast(step.value, llvm::FixedVectorType::get(b_.getInt16Ty(), step.lanes() / 2));
    step.value = b_.CreateBitCast(b_.CreateAnd(b_.CreateLShr(words, 4 * part), 0x0f0f),
                                  step.value->getType());
  } else if (way_.depth != way_.terms) {
    // Each byte fills a word, and a shift widens it. No byte leaves its lane, as a cast's would.
    llvm::SmallVector<int> mask;
    for (unsigned i = 0; i < lanes_ * terms_; ++i)
      mask.append(2, static_cast<int>(i / terms_ * way_.depth + part * terms_ + i % terms_));
    auto* words = llvm::FixedVectorType::get(b_.memory_type(way_.b), lanes_ * terms_);
    return {b_.CreateAShr(b_.CreateBitCast(b_.CreateShuffleVector(step.value, mask), words), 8),
            way_.b};
  }
  return b_.cast(step, way_.b);
}

void MultiplyAdder::add(const Variable& total, Vec a, Vec b) const {
  const bool is_native =
      !way_.instruction.empty() && instruction_set().native.contains(way_.feature);
  total.set(is_native ? by_instruction(total.get(), a, b) : by_formula(total.get(), a, b));
}

llvm::Value* MultiplyAdder::call(std::string_view intrinsic,
                                 std::vector<llvm::Value*> arguments) const {
  const llvm::Intrinsic::ID id = llvm::Function::lookupIntrinsicID(intrinsic);
  if (llvm::Intrinsic::isOverloaded(id))
    return b_.CreateIntrinsic(arguments.front()->getType(), id, arguments);
  llvm::Function* function = llvm::Intrinsic::getDeclaration(b_.GetInsertBlock()->getModule(), id);
  for (unsigned i = 0; i < arguments.size(); ++i)
    arguments[i] = b_.CreateBitCast(arguments[i], function->getArg(i)->getType());
  return b_.CreateCall(function, arguments);
}

llvm::Value* MultiplyAdder::by_instruction(llvm::Value* total, Vec a, Vec b) const {
  if (way_.shifts_a) return by_signed_dot(total, a.value, b.value);
  const llvm::Intrinsic::ID id = llvm::Function::lookupIntrinsicID(way_.instruction);
  if (b.dtype == ir::DType::UInt8) std::swap(a, b);
  // Only Arm's dot products are overloaded, and they all take a total.
  if (llvm::Intrinsic::isOverloaded(id) ||
      llvm::Intrinsic::getType(b_.getContext(), id)->getNumParams() == 3) {
    return call(way_.instruction, {total, a.value, b.value});
  }
  llvm::Value* sums = call(way_.instruction, {a.value, b.value});
  if (!way_.pair_adder.empty())
    sums = call(way_.pair_adder, {sums, llvm::ConstantInt::get(sums->getType(), 1)});
  // An empty statement that holds the total in a register. Without it LLVM regroups the integer
  // sums of a whole strip, and spills them.
  auto* type = llvm::FunctionType::get(total->getType(), {total->getType()}, false);
  return b_.CreateCall(llvm::InlineAsm::get(type, "", "=v,0", /*hasSideEffects=*/true),
                       {b_.CreateAdd(total, sums)});
}

/// a * b = (a - 128) * b - (-128) * b. All the rows of a strip share the second product.
llvm::Value* MultiplyAdder::by_signed_dot(llvm::Value* total, llvm::Value* a,
                                          llvm::Value* b) const {
  llvm::Value* least = llvm::ConstantInt::getSigned(a->getType(), INT8_MIN);
  llvm::Value* zeros = llvm::Constant::getNullValue(total->getType());
  llvm::Value* shifted = call(way_.instruction, {total, b_.CreateXor(a, least), b});
  return b_.CreateSub(shifted, call(way_.instruction, {zeros, least, b}));
}

llvm::Value* MultiplyAdder::by_formula(llvm::Value* total, Vec a, Vec b) const {
  if (!ir::is_float(way_.sum)) {
    // LLVM knows this shape, sums of neighbouring products, as one instruction on most CPUs.
    llvm::Value* sums = b_.CreateMul(b_.cast(a, way_.sum).value, b_.cast(b, way_.sum).value);
    for (unsigned count = lanes_ * terms_ / 2; count >= lanes_; count /= 2)
      sums = b_.CreateAdd(b_.pick(sums, 0, count, 2), b_.pick(sums, 1, count, 2));
    return b_.CreateAdd(total, sums);
  }
  for (unsigned t = terms_; t-- > 0;) {
    const auto term = [&](Vec factor) {
      if (terms_ > 1) factor.value = b_.pick(factor.value, t, lanes_, terms_);
      return b_.cast(factor, way_.sum).value;
    };
    llvm::Value* x = term(a);
    llvm::Value* y = term(b);
    total = b_.multiply_add(x, y, total);
  }
  return total;
}

}  // namespace braid::codegen
