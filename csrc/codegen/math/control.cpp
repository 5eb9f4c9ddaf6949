#include "codegen/math/control.h"

#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

namespace braid::codegen::math {
namespace {

llvm::BasicBlock* new_block(llvm::IRBuilder<>& builder, const char* name) {
  return llvm::BasicBlock::Create(builder.getContext(), name,
                                  builder.GetInsertBlock()->getParent());
}

llvm::Value* in_any_lane(Pack condition) {
  llvm::IRBuilder<>& builder = condition.builder();
  return builder.CreateIsNotNull(
      builder.CreateBitCast(condition.value(), builder.getIntNTy(condition.lanes())));
}

/// Jumps to `block`, and continues there with phi nodes that have `values` as their first inputs.
Packs start_merge(llvm::BasicBlock* block, const Packs& values) {
  llvm::IRBuilder<>& builder = values.front().builder();
  llvm::BasicBlock* from = builder.GetInsertBlock();
  builder.CreateBr(block);
  builder.SetInsertPoint(block);
  Packs merged;
  for (const Pack& value : values) {
    llvm::PHINode* phi = builder.CreatePHI(value.type(), 2);
    phi->addIncoming(value.value(), from);
    merged.push_back(value.with(phi));
  }
  return merged;
}

void add_to_merge(const Packs& merged, const Packs& values, llvm::BasicBlock* from) {
  for (const auto& [phi, value] : llvm::zip_equal(merged, values)) {
    llvm::cast<llvm::PHINode>(phi.value())->addIncoming(value.value(), from);
  }
}

Pack one_lane(llvm::IRBuilder<>& builder, llvm::Value* scalar) {
  return {builder, builder.CreateVectorSplat(1, scalar)};
}

llvm::Value* scalar_of(Pack x) { return x.builder().CreateExtractElement(x.value(), uint64_t{0}); }

}  // namespace

Packs rarely(Pack condition, const Packs& usual, llvm::function_ref<Packs()> instead) {
  llvm::IRBuilder<>& builder = condition.builder();
  llvm::BasicBlock* before = builder.GetInsertBlock();
  llvm::BasicBlock* rare = new_block(builder, "rare");
  llvm::BasicBlock* after = new_block(builder, "usual");
  builder.CreateCondBr(in_any_lane(condition), rare, after,
                       llvm::MDBuilder(builder.getContext()).createUnlikelyBranchWeights());
  builder.SetInsertPoint(rare);
  Packs merged = start_merge(after, instead());
  add_to_merge(merged, usual, before);
  return merged;
}

Packs repeat_while(const Packs& start, llvm::function_ref<Pack(const Packs&)> unfinished,
                   llvm::function_ref<Packs(const Packs&)> step) {
  llvm::IRBuilder<>& builder = start.front().builder();
  llvm::BasicBlock* test = new_block(builder, "test");
  llvm::BasicBlock* body = new_block(builder, "repeat");
  llvm::BasicBlock* after = new_block(builder, "finished");
  Packs state = start_merge(test, start);
  builder.CreateCondBr(in_any_lane(unfinished(state)), body, after);
  builder.SetInsertPoint(body);
  const Packs next = step(state);
  add_to_merge(state, next, builder.GetInsertBlock());
  builder.CreateBr(test);
  builder.SetInsertPoint(after);
  return state;
}

Pack lane_by_lane(const Packs& operands, llvm::function_ref<Pack(const Packs&)> function) {
  const Pack first = operands.front();
  if (first.lanes() == 1) return function(operands);

  llvm::IRBuilder<>& builder = first.builder();
  const auto unfinished = [&](const Packs& state) { return state[0] < first.lanes(); };
  const auto step = [&](const Packs& state) -> Packs {
    llvm::Value* lane = scalar_of(state[0]);
    Packs arguments;
    for (const Pack& operand : operands) {
      arguments.push_back(one_lane(builder, builder.CreateExtractElement(operand.value(), lane)));
    }
    llvm::Value* result = scalar_of(function(arguments));
    return {state[0] + 1, first.with(builder.CreateInsertElement(state[1].value(), result, lane))};
  };
  return repeat_while({one_lane(builder, builder.getInt64(0)), first}, unfinished, step)[1];
}

Pack call_libm(const char* name, const Packs& operands) {
  llvm::IRBuilder<>& builder = operands.front().builder();
  const std::vector<llvm::Type*> parameters(operands.size(), builder.getDoubleTy());
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(builder.getDoubleTy(), parameters, /*isVarArg=*/false));
  return lane_by_lane(operands, [&](const Packs& lane) {
    return one_lane(builder, builder.CreateCall(callee, llvm::map_to_vector(lane, scalar_of)));
  });
}

}  // namespace braid::codegen::math
