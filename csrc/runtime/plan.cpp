#include "runtime/plan.h"

#include <algorithm>
#include <bit>

#include "runtime/output_memory.h"

namespace braid::runtime {
namespace {

void bind_inputs(const std::vector<Plan::Slot>& slots, Frame& frame) {
  frame.addresses.clear();
  frame.numbers.clear();
  frame.numbers.reserve(slots.size());  // Their addresses must not move.
  for (const auto& [kind, index] : slots) {
    if (kind == Plan::Slot::Kind::Leaf) {
      const c10::TensorImpl* tensor = frame.signature.leaves()[index]->unsafeToTensorImpl();
      frame.addresses.push_back(const_cast<void*>(tensor->data()));
    } else {
      const c10::IValue& number = frame.registers[index];
      frame.addresses.push_back(&frame.numbers.emplace_back(
          number.isInt() ? number.toInt() : std::bit_cast<int64_t>(number.toDouble())));
    }
  }
}

void bind_outputs(const std::vector<size_t>& buffer_bytes, Frame& frame) {
  for (const size_t bytes : buffer_bytes) {
    const c10::Storage& buffer = frame.buffers.emplace_back(allocate_output(bytes));
    if (bytes > 0) frame.addresses.push_back(buffer.mutable_data());
  }
}

}  // namespace

bool Plan::suits(Frame& frame) const {
  const auto& leaves = frame.signature.leaves();
  const auto is_unchanged = [&](const Identity& identity) {
    return leaves[identity.first]->isSameIdentity(*leaves[identity.second]) == identity.holds;
  };
  return signature == frame.signature.words() && std::ranges::all_of(identities, is_unchanged) &&
         scalars.run(leaves, frame.registers) &&
         (!overlaps || *overlaps == frame.signature.overlaps());
}

ir::Fault Plan::run(Frame& frame, torch::jit::Stack& stack, size_t input_count,
                    engine::Observer* observer) const {
  const auto& leaves = frame.signature.leaves();
  bind_inputs(slots, frame);
  bind_outputs(buffer_bytes, frame);
  for (const size_t leaf : bumped_leaves) leaves[leaf]->unsafeToTensorImpl()->bump_version();
  if (executable) {
    const ir::Fault fault = executable->run(frame.addresses.data(), std::ssize(slots), observer);
    if (fault != ir::Fault::None) return fault;
  }
  for (const c10::Warning& warning : warnings) c10::warn(warning);

  results.assemble({leaves, frame.registers, frame.buffers}, frame.pieces);
  torch::jit::drop(stack, input_count);
  for (const size_t piece : results.outputs) stack.push_back(frame.pieces[piece]);
  return ir::Fault::None;
}

}  // namespace braid::runtime
