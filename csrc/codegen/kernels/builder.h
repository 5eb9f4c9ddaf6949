#pragma once

#include <string>

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include "codegen/elementwise.h"

namespace braid::codegen {

/// A value that loops and branches may change.
class Variable {
 public:
  Variable(llvm::IRBuilder<>& builder, llvm::Value* initial);

  llvm::Value* get() const { return builder_->CreateLoad(slot_->getAllocatedType(), slot_); }
  void set(llvm::Value* value) const { builder_->CreateStore(value, slot_); }

 private:
  llvm::IRBuilder<>* builder_;
  llvm::AllocaInst* slot_;
};

/// Stack memory that is set aside once, however deep in loops the builder is.
llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& builder, llvm::Type* type);

/// Builds one kernel: a function from pointers to an i32. Loops and branches take lambdas, so an
/// emitter nests like the code it emits. Indices are i64.
class Builder : public llvm::IRBuilder<> {
 public:
  Builder(llvm::Module& module, const std::string& name, unsigned pointer_arguments);

  llvm::Value* argument(unsigned i) { return GetInsertBlock()->getParent()->getArg(i); }
  llvm::Value* index(int64_t value) { return getInt64(value); }
  llvm::Value* min(llvm::Value* a, llvm::Value* b) {
    return CreateBinaryIntrinsic(llvm::Intrinsic::smin, a, b);
  }

  /// The integer, or the pointer, that lies some bytes into an argument block.
  llvm::Value* integer_at(llvm::Value* block, size_t offset) {
    return field(getInt64Ty(), block, offset);
  }
  llvm::Value* pointer_at(llvm::Value* block, size_t offset) {
    return field(getPtrTy(), block, offset);
  }

  /// How a dtype lies in memory: bool is a byte.
  llvm::Type* memory_type(ir::DType dtype);
  llvm::Value* advance(ir::DType dtype, llvm::Value* address, llvm::Value* elements) {
    return CreateGEP(memory_type(dtype), address, elements);
  }
  llvm::Value* advance(ir::DType dtype, llvm::Value* address, int64_t elements) {
    return advance(dtype, address, index(elements));
  }

  using Body = llvm::function_ref<void(llvm::Value* i)>;
  /// for (i = begin; i < end; i += step)
  void loop(llvm::Value* begin, llvm::Value* end, int64_t step, Body body);
  /// for (i = 0; i < count; ++i), where count is at least 1.
  void repeat(llvm::Value* count, Body body);
  void branch(llvm::Value* condition, llvm::function_ref<void()> then,
              llvm::function_ref<void()> otherwise = {});

  enum class Cache : uint8_t { L2 = 2, L1 = 3 };
  void prefetch(llvm::Value* address, Cache into);

  /// Repeats a vector, or a single lane, until it has `lanes`.
  Vec widen(Vec value, unsigned lanes);
  /// `count` lanes from `first` on, `step` apart.
  llvm::Value* pick(llvm::Value* vector, unsigned first, unsigned count, unsigned step = 1);
  /// 0, 1, 2, ...
  llvm::Constant* lane_numbers(llvm::Type* type, unsigned lanes);
  llvm::Constant* constant(ir::Scalar value, ir::DType dtype, unsigned lanes);
  /// a * b + c, in one instruction where the CPU has it.
  llvm::Value* multiply_add(llvm::Value* a, llvm::Value* b, llvm::Value* c) {
    return CreateIntrinsic(llvm::Intrinsic::fmuladd, {a->getType()}, {a, b, c});
  }

  /// A primitive that cannot fault, and whose result has its operands' dtype.
  Vec apply(ir::Op op, std::initializer_list<Vec> operands) {
    return emit_elementwise(*this, op, operands.begin()->dtype, operands).result;
  }
  Vec cast(Vec value, ir::DType dtype) {
    if (value.dtype == dtype) return value;
    return emit_elementwise(*this, ir::Op::Cast, dtype, {&value, 1}).result;
  }

 private:
  llvm::Value* field(llvm::Type* type, llvm::Value* block, size_t offset);
  llvm::BasicBlock* add_block(const char* name);
  void iterate(llvm::Value* begin, llvm::Value* end, int64_t step, bool may_be_empty, Body body);
};

}  // namespace braid::codegen
