#include "runtime/plan.h"

#include <algorithm>
#include <bit>

#include "runtime/output_memory.h"

namespace braid::runtime {
namespace {

void bind_inputs(const std::vector<Computation::Slot>& slots, CallState& call) {
  call.addresses.clear();
  call.numbers.clear();
  call.numbers.reserve(slots.size());  // Their addresses must not move.
  for (const auto& [kind, index] : slots) {
    if (kind == Computation::Slot::Kind::Leaf) {
      const c10::TensorImpl* tensor = call.signature.leaves()[index]->unsafeToTensorImpl();
      call.addresses.push_back(const_cast<void*>(tensor->data()));
    } else {
      const c10::IValue& number = call.registers[index];
      call.addresses.push_back(&call.numbers.emplace_back(
          number.isInt() ? number.toInt() : std::bit_cast<int64_t>(number.toDouble())));
    }
  }
}

void bind_outputs(const std::vector<size_t>& buffer_bytes, CallState& call) {
  for (const size_t bytes : buffer_bytes) {
    const c10::Storage& buffer = call.buffers.emplace_back(allocate_output(bytes));
    if (bytes > 0) call.addresses.push_back(buffer.mutable_data());
  }
}

[[noreturn]] void raise(ir::Fault fault) {
  TORCH_CHECK(fault != ir::Fault::DivisionByZero, "ZeroDivisionError");
  C10_THROW_ERROR(IndexError, "index out of range");
}

}  // namespace

bool Guards::admit(CallState& call) const {
  const auto& leaves = call.signature.leaves();
  const auto is_unchanged = [&](const Identity& identity) {
    return leaves[identity.first]->isSameIdentity(*leaves[identity.second]) == identity.holds;
  };
  return signature == call.signature.words() && modes == call.signature.modes() &&
         std::ranges::all_of(identities, is_unchanged) && scalars.run(leaves, call.registers) &&
         (!overlaps || *overlaps == call.signature.overlaps());
}

bool Computation::run(CallState& call, torch::jit::Stack& stack, size_t input_count,
                      engine::Observer* observer) const {
  const auto& leaves = call.signature.leaves();
  bind_inputs(slots, call);
  bind_outputs(buffer_bytes, call);
  if (needs_undo_log) {
    call.undo_log.clear();
    for (const size_t leaf : written_leaves) call.undo_log.save(leaves[leaf]->toTensor());
  }
  const ir::Fault fault = executable
                              ? executable->run(call.addresses.data(), std::ssize(slots), observer)
                              : ir::Fault::None;
  if (fault != ir::Fault::None && (!needs_undo_log || call.undo_log.undo())) return false;
  for (const size_t leaf : bumped_leaves) leaves[leaf]->unsafeToTensorImpl()->bump_version();
  if (fault != ir::Fault::None) raise(fault);
  for (const c10::Warning& warning : warnings) c10::warn(warning);

  results.assemble({leaves, call.registers, call.buffers}, call.items);
  torch::jit::drop(stack, input_count);
  for (const size_t item : results.outputs) stack.push_back(call.items[item]);
  return true;
}

}  // namespace braid::runtime
