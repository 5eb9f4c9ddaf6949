#include "runtime/bound_plan.h"

#include <algorithm>
#include <cstring>

#include "engine/memory.h"
#include "runtime/output_memory.h"

namespace braid::runtime {
namespace {

void evaluate(const std::vector<ir::Size>& sizes, const ir::Binding& binding,
              std::vector<int64_t>& values) {
  values.resize(sizes.size());
  std::ranges::transform(sizes, values.begin(), [&](const ir::Size& x) { return binding[x]; });
}

[[noreturn]] void raise(ir::Fault fault) {
  TORCH_CHECK(fault != ir::Fault::DivisionByZero, "ZeroDivisionError");
  C10_THROW_ERROR(IndexError, "index out of range");
}

}  // namespace

bool BoundPlan::rebind(const Signature& call) {
  const Guards& guards = plan_.guards;
  is_bound_ = false;
  if (!sizes_.bind(std::span(call.extents()).first(guards.extent_count)) ||
      !guards.scalars.run(call.leaves(), sizes_, registers_)) {
    return false;
  }
  if (std::holds_alternative<Computation>(plan_.action)) bind_computation();
  extents_ = call.extents();
  scalars_ = call.scalars();
  return is_bound_ = true;
}

void BoundPlan::bind_computation() {
  const std::span<const int64_t> values = sizes_.symbol_values();
  if (symbol_values_ && std::ranges::equal(*symbol_values_, values)) return;
  const Computation& work = computation();
  evaluate(work.buffer_bytes, sizes_, buffer_bytes_);
  evaluate(work.results.sizes, sizes_, result_sizes_);
  if (executable_) {
    executable_->bind(sizes_);
  } else if (work.executable) {
    executable_ = work.executable->bind(sizes_);
  }
  if (!symbol_values_) symbol_values_.emplace();
  symbol_values_->assign(values.begin(), values.end());
}

std::string BoundPlan::objection() const {
  const ir::Guard* guard = sizes_.failed_guard();
  if (guard == nullptr) return "a number differs that the plan depends on";
  return fmt::format("the guard {} met {}", to_string(*guard), sizes_.value_of(*guard->expression));
}

void BoundPlan::find_addresses(CallState& call) const {
  const std::vector<Computation::Slot>& slots = computation().slots;
  call.addresses.clear();
  call.numbers.clear();
  call.numbers.reserve(slots.size());  // Their addresses must not move.
  for (const auto& [kind, index] : slots) {
    if (kind == Computation::Slot::Kind::Leaf) {
      const c10::TensorImpl* tensor = call.signature.leaves()[index]->unsafeToTensorImpl();
      call.addresses.push_back(const_cast<void*>(tensor->data()));
    } else {
      call.addresses.push_back(&call.numbers.emplace_back(bits_of(registers_[index])));
    }
  }
  for (const int64_t bytes : buffer_bytes_) {
    const c10::Storage& buffer = call.buffers.emplace_back(allocate_output(bytes));
    if (bytes > 0) call.addresses.push_back(buffer.mutable_data());
  }
}

bool BoundPlan::run(CallState& call, torch::jit::Stack& stack, size_t input_count,
                    engine::Observer* observer) const {
  const Computation& work = computation();
  const auto& leaves = call.signature.leaves();
  find_addresses(call);
  if (work.needs_undo_log) {
    call.undo_log.clear();
    for (const size_t leaf : work.written_leaves) call.undo_log.save(leaves[leaf]->toTensor());
  }
  const ir::Fault fault =
      executable_ ? executable_->run(call.addresses.data(), std::ssize(work.slots), observer)
                  : ir::Fault::None;
  if (fault != ir::Fault::None && (!work.needs_undo_log || call.undo_log.undo())) return false;
  for (const size_t leaf : work.bumped_leaves) leaves[leaf]->unsafeToTensorImpl()->bump_version();
  if (fault != ir::Fault::None) raise(fault);
  for (const c10::Warning& warning : work.warnings) c10::warn(warning);
  replace_inputs(call, stack, input_count);
  return true;
}

void BoundPlan::rehearse(CallState& call, torch::jit::Stack& stack, size_t input_count) const {
  find_addresses(call);
  for (const c10::Storage& buffer : call.buffers) {
    if (buffer.nbytes() > 0) std::memset(buffer.mutable_data(), 0, buffer.nbytes());
  }
  if (executable_) engine::reserve_workspace(executable_->workspace_bytes());
  replace_inputs(call, stack, input_count);
}

void BoundPlan::replace_inputs(CallState& call, torch::jit::Stack& stack,
                               size_t input_count) const {
  const Results& results = computation().results;
  results.assemble(
      {call.signature.leaves(), registers_, call.buffers, result_sizes_, call.forward.get()},
      call.items);
  torch::jit::drop(stack, input_count);
  for (const size_t item : results.outputs) stack.push_back(call.items[item]);
}

BoundPlanPool::~BoundPlanPool() {
  for (const std::atomic<BoundPlan*>& slot : idle_) delete slot.load();
}

BoundPlanPool::Loan BoundPlanPool::borrow() {
  for (std::atomic<BoundPlan*>& slot : idle_) {
    if (slot.load(std::memory_order_relaxed) == nullptr) continue;
    if (BoundPlan* bound = slot.exchange(nullptr, std::memory_order_acquire))
      return {bound, {this}};
  }
  return {new BoundPlan(plan_), {this}};
}

void BoundPlanPool::GiveBack::operator()(BoundPlan* bound) const {
  for (std::atomic<BoundPlan*>& slot : pool->idle_) {
    BoundPlan* empty = slot.load(std::memory_order_relaxed);
    if (empty == nullptr && slot.compare_exchange_strong(empty, bound, std::memory_order_release))
      return;
  }
  delete bound;
}

}  // namespace braid::runtime
