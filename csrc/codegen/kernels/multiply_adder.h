#pragma once

#include "codegen/kernels/memory.h"
#include "ir/multiply_add.h"

namespace braid::codegen {

/// Emits one row of the table of ways to multiply. A factor holds the terms of each lane of the
/// total side by side.
class MultiplyAdder {
 public:
  MultiplyAdder(Builder& builder, const ir::MultiplyAdd& way, unsigned lanes);

  /// The terms of a at `address`, in every lane.
  Vec broadcast_a(llvm::Value* address) const;
  /// Consecutive elements. Only a way with one term to a lane can leave lanes inactive.
  Vec load_a(llvm::Value* address, llvm::Value* active = nullptr) const;
  Vec load_b(llvm::Value* address, llvm::Value* active = nullptr) const;

  /// Of the b of one step, the given one of each lane's runs of terms.
  Vec load_part_of_b(llvm::Value* address, int64_t part) const;
  /// total += a * b, by the row's instruction if the CPU has it, and otherwise by its formula.
  void add(const Variable& total, Vec a, Vec b) const;

 private:
  llvm::Value* by_instruction(llvm::Value* total, Vec a, Vec b) const;
  llvm::Value* by_signed_dot(llvm::Value* total, llvm::Value* a, llvm::Value* b) const;
  llvm::Value* call(std::string_view intrinsic, std::vector<llvm::Value*> arguments) const;
  llvm::Value* by_formula(llvm::Value* total, Vec a, Vec b) const;

  Builder& b_;
  const ir::MultiplyAdd& way_;
  unsigned lanes_;
  unsigned terms_;
};

}  // namespace braid::codegen
