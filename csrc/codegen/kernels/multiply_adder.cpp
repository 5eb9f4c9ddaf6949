#include "codegen/kernels/multiply_adder.h"

#include <llvm/IR/Module.h>

#include "codegen/instruction_set.h"
#include "support/error.h"

namespace braid::codegen {

MultiplyAdder::MultiplyAdder(Builder& builder, const ir::MultiplyAdd& way, unsigned lanes)
    : b_(builder), way_(way), lanes_(lanes), terms_(static_cast<unsigned>(way.terms)) {
  invariant(way.rows == 1 && way.depth == way.terms, "tile instructions have no emitter");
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

void MultiplyAdder::add(const Variable& total, Vec a, Vec b) const {
  const bool is_native =
      !way_.instruction.empty() && instruction_set().native.contains(way_.feature);
  total.set(is_native ? by_instruction(total.get(), a, b) : by_formula(total.get(), a, b));
}

llvm::Value* MultiplyAdder::by_instruction(llvm::Value* total, Vec a, Vec b) const {
  llvm::Function* instruction = llvm::Intrinsic::getDeclaration(
      b_.GetInsertBlock()->getModule(), llvm::Function::lookupIntrinsicID(way_.instruction));
  const auto argument = [&](unsigned i, Vec factor) {
    return b_.CreateBitCast(factor.value, instruction->getArg(i)->getType());
  };
  return b_.CreateCall(instruction, {total, argument(1, a), argument(2, b)});
}

llvm::Value* MultiplyAdder::by_formula(llvm::Value* total, Vec a, Vec b) const {
  for (unsigned t = terms_; t-- > 0;) {
    const auto term = [&](Vec factor) {
      if (terms_ > 1) factor.value = b_.pick(factor.value, t, lanes_, terms_);
      return b_.cast(factor, way_.sum).value;
    };
    llvm::Value* x = term(a);
    llvm::Value* y = term(b);
    total = ir::is_float(way_.sum) ? b_.multiply_add(x, y, total)
                                   : b_.CreateAdd(total, b_.CreateMul(x, y));
  }
  return total;
}

}  // namespace braid::codegen
