#pragma once

#include <span>

#include <llvm/IR/IRBuilder.h>

#include "ir/dtype.h"
#include "ir/op.h"

namespace braid::codegen {

/// A value in registers: always an LLVM vector, of any power-of-two length, so that a scalar is one
/// lane. Bool is i1, and float16 and bfloat16 are their bits as i16.
struct Vec {
  llvm::Value* value = nullptr;
  ir::DType dtype{};

  unsigned lanes() const {
    return llvm::cast<llvm::FixedVectorType>(value->getType())->getNumElements();
  }
};

/// The LLVM type of one lane.
llvm::Type* lane_type(llvm::LLVMContext& context, ir::DType dtype);

struct Computed {
  Vec result;
  llvm::Value* faulty_lanes = nullptr;  ///< i1 lanes, for ops that can fault
  ir::Fault fault = ir::Fault::None;
};

/// Emits one primitive on operands of equal length. No lane traps, whatever it holds. Rare slow
/// paths may add blocks; the builder is left where the result is ready.
Computed emit_elementwise(llvm::IRBuilder<>& builder, ir::Op op, ir::DType result_type,
                          std::span<const Vec> operands);

}  // namespace braid::codegen
