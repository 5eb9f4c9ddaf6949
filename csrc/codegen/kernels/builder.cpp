#include "codegen/kernels/builder.h"

#include <llvm/IR/Module.h>

#include "support/overloaded.h"

namespace braid::codegen {

llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& builder, llvm::Type* type) {
  llvm::BasicBlock& entry = builder.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

Variable::Variable(llvm::IRBuilder<>& builder, llvm::Value* initial)
    : builder_(&builder), slot_(stack_slot(builder, initial->getType())) {
  set(initial);
}

Builder::Builder(llvm::Module& module, const std::string& name, unsigned pointer_arguments)
    : IRBuilder(module.getContext()) {
  const std::vector<llvm::Type*> arguments(pointer_arguments, getPtrTy());
  auto* type = llvm::FunctionType::get(getInt32Ty(), arguments, /*isVarArg=*/false);
  auto* function = llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module);
  SetInsertPoint(llvm::BasicBlock::Create(getContext(), "entry", function));
}

llvm::Value* Builder::field(llvm::Type* type, llvm::Value* block, size_t offset) {
  return CreateLoad(type, CreateConstGEP1_64(getInt8Ty(), block, offset));
}

llvm::Type* Builder::memory_type(ir::DType dtype) {
  return dtype == ir::DType::Bool ? getInt8Ty() : lane_type(getContext(), dtype);
}

llvm::BasicBlock* Builder::add_block(const char* name) {
  return llvm::BasicBlock::Create(getContext(), name, GetInsertBlock()->getParent());
}

void Builder::iterate(llvm::Value* begin, llvm::Value* end, int64_t step, bool may_be_empty,
                      Body body) {
  llvm::BasicBlock* before = GetInsertBlock();
  llvm::BasicBlock* inside = add_block("loop");
  llvm::BasicBlock* after = add_block("done");
  may_be_empty ? CreateCondBr(CreateICmpSLT(begin, end), inside, after) : CreateBr(inside);

  SetInsertPoint(inside);
  llvm::PHINode* i = CreatePHI(getInt64Ty(), 2, "i");
  i->addIncoming(begin, before);
  body(i);
  llvm::Value* next = CreateNSWAdd(i, index(step));
  i->addIncoming(next, GetInsertBlock());
  CreateCondBr(CreateICmpSLT(next, end), inside, after);
  after->moveAfter(GetInsertBlock());
  SetInsertPoint(after);
}

void Builder::loop(llvm::Value* begin, llvm::Value* end, int64_t step, Body body) {
  iterate(begin, end, step, /*may_be_empty=*/true, body);
}

void Builder::repeat(llvm::Value* count, Body body) {
  iterate(index(0), count, 1, /*may_be_empty=*/false, body);
}

void Builder::branch(llvm::Value* condition, llvm::function_ref<void()> then,
                     llvm::function_ref<void()> otherwise) {
  llvm::BasicBlock* if_true = add_block("then");
  llvm::BasicBlock* if_false = add_block("else");
  llvm::BasicBlock* after = add_block("join");
  CreateCondBr(condition, if_true, if_false);
  for (const auto& [block, side] : {std::pair(if_true, then), std::pair(if_false, otherwise)}) {
    SetInsertPoint(block);
    if (side) side();
    CreateBr(after);
  }
  SetInsertPoint(after);
}

void Builder::prefetch(llvm::Value* address, Cache into) {
  llvm::Value* locality = getInt32(static_cast<uint32_t>(into));
  CreateIntrinsic(llvm::Intrinsic::prefetch, {getPtrTy()},
                  {address, /*write=*/getInt32(0), locality, /*data=*/getInt32(1)});
}

Vec Builder::widen(Vec value, unsigned lanes) {
  if (value.lanes() == lanes) return value;
  llvm::SmallVector<int> mask;
  for (unsigned i = 0; i < lanes; ++i) mask.push_back(static_cast<int>(i % value.lanes()));
  return {CreateShuffleVector(value.value, mask), value.dtype};
}

llvm::Value* Builder::pick(llvm::Value* vector, unsigned first, unsigned count, unsigned step) {
  llvm::SmallVector<int> mask;
  for (unsigned i = 0; i < count; ++i) mask.push_back(static_cast<int>(first + i * step));
  return CreateShuffleVector(vector, mask);
}

llvm::Constant* Builder::lane_numbers(llvm::Type* type, unsigned lanes) {
  llvm::SmallVector<llvm::Constant*> numbers;
  for (unsigned i = 0; i < lanes; ++i) numbers.push_back(llvm::ConstantInt::get(type, i));
  return llvm::ConstantVector::get(numbers);
}

llvm::Constant* Builder::constant(ir::Scalar value, ir::DType dtype, unsigned lanes) {
  auto* type = llvm::FixedVectorType::get(lane_type(getContext(), dtype), lanes);
  return std::visit(Overloaded{[&](int64_t n) { return llvm::ConstantInt::get(type, n, n < 0); },
                               [&](double x) { return llvm::ConstantFP::get(type, x); }},
                    ir::convert(value, dtype));
}

}  // namespace braid::codegen
