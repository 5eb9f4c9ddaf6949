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

Packs lane_by_lane(const Packs& operands, Packs results,
                   llvm::function_ref<Packs(const Packs&)> function) {
  const unsigned lanes = operands.front().lanes();
  if (lanes == 1) return function(operands);

  // The state is the results so far, and then the lane to do next.
  llvm::IRBuilder<>& builder = operands.front().builder();
  const auto unfinished = [&](const Packs& state) { return state.back() < lanes; };
  const auto step = [&](const Packs& state) {
    llvm::Value* lane = scalar_of(state.back());
    Packs arguments;
    for (const Pack& operand : operands) {
      arguments.push_back(one_lane(builder, builder.CreateExtractElement(operand.value(), lane)));
    }
    const Packs computed = function(arguments);
    Packs next;
    for (const auto& [all, one] : llvm::zip(state, computed)) {
      next.push_back(all.with(builder.CreateInsertElement(all.value(), scalar_of(one), lane)));
    }
    next.push_back(state.back() + 1);
    return next;
  };
  results.push_back(one_lane(builder, builder.getInt64(0)));
  results = repeat_while(results, unfinished, step);
  results.pop_back();
  return results;
}

Pack call_libm(const char* name, const Packs& operands) {
  llvm::IRBuilder<>& builder = operands.front().builder();
  const std::vector<llvm::Type*> parameters(operands.size(), builder.getDoubleTy());
  const llvm::FunctionCallee callee = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(builder.getDoubleTy(), parameters, /*isVarArg=*/false));
  const auto call = [&](const Packs& lane) -> Packs {
    return {one_lane(builder, builder.CreateCall(callee, llvm::map_to_vector(lane, scalar_of)))};
  };
  return lane_by_lane(operands, {operands.front()}, call)[0];
}

}  // namespace braid::codegen::math
