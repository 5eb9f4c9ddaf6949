#include "codegen/primitive.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include "codegen/elementwise.h"

namespace braid::codegen {
namespace {

using ir::DType;

/// The function takes the addresses of the results, the faults and the operands, and a length.
void emit_loop(llvm::Function& function, ir::Op op, DType result_type,
               const std::vector<DType>& operand_types, unsigned lanes) {
  llvm::LLVMContext& context = function.getContext();
  auto* entry = llvm::BasicBlock::Create(context, "entry", &function);
  auto* body = llvm::BasicBlock::Create(context, "body", &function);
  auto* exit = llvm::BasicBlock::Create(context, "exit", &function);
  llvm::IRBuilder<> b(entry);
  b.CreateBr(body);
  b.SetInsertPoint(body);
  llvm::PHINode* i = b.CreatePHI(b.getInt64Ty(), 2);
  i->addIncoming(b.getInt64(0), entry);

  const auto vector_of = [&](DType dtype) {
    return llvm::FixedVectorType::get(lane_type(context, dtype), lanes);
  };
  const auto stored = [&](DType dtype) { return dtype == DType::Bool ? DType::UInt8 : dtype; };
  const auto address = [&](uint64_t array, DType dtype) {
    llvm::Value* slot = b.CreateConstGEP1_64(b.getPtrTy(), function.getArg(0), array);
    return b.CreateGEP(lane_type(context, stored(dtype)), b.CreateLoad(b.getPtrTy(), slot), i);
  };

  std::vector<Vec> operands;
  for (const DType dtype : operand_types) {
    llvm::Value* loaded = b.CreateAlignedLoad(vector_of(stored(dtype)),
                                              address(2 + operands.size(), dtype), llvm::Align(1));
    operands.push_back({b.CreateTrunc(loaded, vector_of(dtype)), dtype});
  }
  const Computed computed = emit_elementwise(b, op, result_type, operands);
  b.CreateAlignedStore(b.CreateZExt(computed.result.value, vector_of(stored(result_type))),
                       address(0, result_type), llvm::Align(1));
  if (computed.faulty_lanes != nullptr) {
    llvm::Type* bytes = vector_of(DType::UInt8);
    llvm::Value* fault = llvm::ConstantInt::get(bytes, static_cast<uint8_t>(computed.fault));
    b.CreateAlignedStore(b.CreateAnd(b.CreateSExt(computed.faulty_lanes, bytes), fault),
                         address(1, DType::UInt8), llvm::Align(1));
  }

  llvm::Value* next = b.CreateAdd(i, b.getInt64(lanes));
  i->addIncoming(next, b.GetInsertBlock());
  b.CreateCondBr(b.CreateICmpSLT(next, function.getArg(1)), body, exit);
  b.SetInsertPoint(exit);
  b.CreateRetVoid();
}

}  // namespace

Source primitive_source(ir::Op op, DType result, const std::vector<DType>& operands,
                        unsigned lanes) {
  std::string key = fmt::format("{} x{} {}", ir::traits(op).name, lanes, ir::name_of(result));
  for (const DType dtype : operands) key += ir::name_of(dtype);
  return {key, [=](llvm::Module& module, const std::string& name) {
            llvm::IRBuilder<> b(module.getContext());
            auto* type =
                llvm::FunctionType::get(b.getVoidTy(), {b.getPtrTy(), b.getInt64Ty()}, false);
            emit_loop(*llvm::Function::Create(type, llvm::Function::ExternalLinkage, name, module),
                      op, result, operands, lanes);
          }};
}

}  // namespace braid::codegen
