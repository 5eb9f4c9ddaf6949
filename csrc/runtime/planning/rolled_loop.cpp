#include "runtime/planning/rolled_loop.h"

#include <algorithm>

#include "ops/call.h"
#include "ops/views.h"
#include "runtime/nodes.h"
#include "runtime/planning/sequences.h"

namespace braid::runtime {
namespace {

using c10::IValue;
using ir::Size;
using ops::require;
using ops::Tensor;
using Counter = ScalarVariable::Counter;
using Inputs = std::span<const IValue>;
namespace aten = c10::aten;

const ops::Storage* storage_of(const Tensor& tensor) { return tensor.storage().get(); }
bool is_written(const Tensor& tensor) { return tensor.storage()->is_written(); }

bool is_tensor_op(const Node* node) {
  return overload_of(node) != nullptr || node->kind() == c10::prim::ConstantChunk;
}

void collect_tensors(Inputs values, const StandIns& stand_ins, std::vector<Tensor>& found) {
  for (const IValue& value : values) {
    if (value.isTensor()) found.push_back(stand_ins.tensor_behind(value));
    if (is_container(value)) collect_tensors(elements_of(value), stand_ins, found);
    if (const Sequence* sequence = sequence_in(value)) found.push_back(sequence->stacked);
  }
}

std::vector<Tensor> tensors_in(Inputs values, const StandIns& stand_ins) {
  std::vector<Tensor> found;
  collect_tensors(values, stand_ins, found);
  return found;
}

/// Strides on axes of size 1 address nothing.
bool has_strides(const Tensor& tensor, const ir::Strides& strides) {
  for (int64_t axis = 0; axis < tensor.rank(); ++axis) {
    if (!same(tensor.size(axis), 1) && guard(tensor.strides()[axis] != strides[axis])) return false;
  }
  return true;
}

/// The strides of a tensor that holds `step` once for each step.
ir::Strides stacked_strides(const Tensor& step) {
  ir::Strides strides = strides_like(step);
  strides.insert(strides.begin(), step.numel());
  return strides;
}

/// For a result that shares its memory with another in eager, and here does not.
Tensor read_only(const Tensor& tensor) {
  return {
      std::make_shared<ops::Storage>(ops::Storage::Kind::Constant, tensor.storage()->contents()),
      tensor.geometry()};
}

}  // namespace

RolledLoop::RolledLoop(const Size& steps, StandIns& stand_ins, Variables& variables)
    : steps_(steps),
      stand_ins_(stand_ins),
      variables_(variables),
      builder_(variables.plan().graph, steps) {}

std::vector<IValue> RolledLoop::enter(Inputs initial) {
  for (const IValue& value : initial) parameters_.push_back(carry(value));
  const ir::Value step = builder_.element(ir::iota(variables_.plan().graph, {steps_}));
  std::vector<IValue> inputs{variables_.from_counter({0, 1, step})};
  inputs.insert(inputs.end(), parameters_.begin(), parameters_.end());
  return inputs;
}

IValue RolledLoop::carry(const IValue& initial) {
  if (initial.isTuple()) {
    return tuple_of(initial.toTupleRef().type(),
                    c10::fmap(elements_of(initial), [&](const IValue& x) { return carry(x); }));
  }
  if (!initial.isTensor()) return initial;
  const Tensor& tensor = stand_ins_.tensor_behind(initial);
  require(!tensor.is_empty() && !tensor.is_wrapped_number(), "it carries an empty tensor");
  const ir::Strides strides = strides_like(tensor);
  const Tensor current = ops::make_tensor(builder_.state(tensor.read()), strides);
  carried_.push_back({tensor, current, strides});
  per_step_.insert(storage_of(current));
  return stand_ins_.stand_in_for(current);
}

std::optional<IValue> RolledLoop::evaluate(const Node* node, Inputs inputs) {
  note_lists(node, inputs);
  if (is_tensor_op(node)) {
    for (const Tensor& tensor : tensors_in(inputs, stand_ins_)) {
      const Storage storage = storage_of(tensor);
      if (!made_.contains(storage) && !per_step_.contains(storage))
        outer_.try_emplace(storage, storage->contents());
    }
  }
  if (inputs.size() < 2) return std::nullopt;
  const c10::Symbol kind = node->kind();
  if (const Sequence* sequence = only_sequence_in(inputs[0]);
      sequence != nullptr && kind == aten::__getitem__ && counter_in(inputs[1]) != nullptr) {
    Counter counter = *counter_in(inputs[1]);
    if (sequence->is_reversed) counter = {-1 - counter.first, -counter.stride};
    return stand_ins_.stand_in_for(index(sequence->stacked, 0, counter));
  }

  const Counter* counter = inputs.size() > 2 ? counter_in(inputs[2]) : nullptr;
  const bool selects = kind == aten::select || kind == aten::slice || kind == aten::narrow;
  if (counter == nullptr || !selects || !inputs[0].isTensor()) return std::nullopt;
  const Tensor& x = stand_ins_.tensor_behind(inputs[0]);
  const int64_t dim = ops::wrap_axis(pinned(inputs[1]).toInt(), x.rank());
  const Tensor entry = index(x, dim, *counter);
  if (kind == aten::select) return stand_ins_.stand_in_for(entry);

  const Counter* end = kind == aten::slice ? counter_in(inputs[3]) : nullptr;
  const bool takes_one = kind == aten::narrow ? pinned(inputs[3]).toInt() == 1
                                              : end != nullptr && end->stride == counter->stride &&
                                                    guard(counter->first >= 0) &&
                                                    guard(end->first == counter->first + 1) &&
                                                    pinned(inputs[4]).toInt() == 1;
  require(takes_one, "a step of a loop takes a slice of several entries");
  return stand_ins_.stand_in_for(unsqueeze(entry, dim));
}

/// `x.select(dim, counter)`.
Tensor RolledLoop::index(const Tensor& x, int64_t dim, Counter counter) {
  const Storage storage = storage_of(x);
  require(!made_.contains(storage) && !per_step_.contains(storage) && !x.is_empty(),
          "a loop's counter indexes what the loop computes");
  outer_.try_emplace(storage, storage->contents());
  const Size extent = x.size(dim);
  const Size first = guard(counter.first < 0) ? counter.first + extent : counter.first;
  const Size last = first + (steps_ - 1) * counter.stride;
  const bool is_reversed = counter.stride < 0;
  const Size& least = is_reversed ? last : first;
  require(guard(least >= 0) && guard((is_reversed ? first : last) < extent),
          "a loop's counter leaves the axis that it indexes");

  ir::Axes order = ir::all_axes(x.rank());
  std::rotate(order.begin(), order.begin() + dim, order.begin() + dim + 1);
  const Tensor steps =
      x.view(x.geometry().sliced(dim, least, steps_, std::abs(counter.stride)).permuted(order));
  for (const Window& window : windows_) {
    if (storage_of(window.steps) == storage && window.is_reversed == is_reversed &&
        same(window.steps.geometry(), steps.geometry())) {
      return window.current.view(window.current.geometry());
    }
  }
  const ir::Value entry = builder_.element(is_reversed ? ir::flip(steps.read(), 0) : steps.read());
  const Tensor current = ops::make_tensor(entry, strides_like(select(steps, 0, 0)));
  windows_.push_back({steps, is_reversed, current});
  per_step_.insert(storage_of(current));
  return current.view(current.geometry());
}

void RolledLoop::note_lists(const Node* node, Inputs inputs) {
  const bool writes = node->maybeSchema() != nullptr && writes_first_argument(node);
  for (const IValue& list : inputs) {
    if (!list.isList() || own_lists_.contains(list)) continue;
    if (!writes || &list != inputs.data()) {
      read_lists_.insert(list);
      continue;
    }
    static const c10::Symbol kExtend = c10::Symbol::aten("extend");
    const c10::Symbol kind = node->kind();
    require(kind == aten::append || kind == kExtend || kind == aten::add_, "a loop edits a list");
    const auto is_it = [&](const Appended& entry) { return entry.list.isSameIdentity(list); };
    if (std::ranges::none_of(appended_, is_it))
      appended_.push_back({list, list.toListRef().size()});
  }
}

void RolledLoop::note(const Node* node, Inputs inputs, Inputs outputs) {
  if (node->kind() == c10::prim::ListConstruct) own_lists_.insert(outputs[0]);
  if (!is_tensor_op(node)) return;
  const std::vector<Tensor> results = tensors_in(outputs, stand_ins_);
  const std::vector<Tensor> operands = tensors_in(inputs, stand_ins_);
  for (const Tensor& result : results) {
    if (std::ranges::count(operands, storage_of(result), storage_of) == 0)
      made_.insert(storage_of(result));
  }
  const bool is_view = !results.empty() && !made_.contains(storage_of(results[0]));
  for (const Tensor& operand : operands) {
    if (!is_view || storage_of(operand) != storage_of(results[0]))
      outer_read_.insert(storage_of(operand));
  }
}

std::vector<IValue> RolledLoop::leave(Inputs next, const Node* loop) {
  for (size_t index = 0; index < next.size(); ++index)
    match(parameters_[index], next[index], loop->output(index)->hasUses());
  std::vector<Tensor> appended;
  for (const auto& [list, length_before] : appended_) {
    const c10::ArrayRef<IValue> added = list.toListRef().slice(length_before);
    require(added.size() == 1 && added[0].isTensor() && !read_lists_.contains(list),
            "a loop reads the list that it fills, or adds something other than one tensor a step");
    appended.push_back(stand_ins_.tensor_behind(added[0]));
    require(made_.contains(storage_of(appended.back())) && !appended.back().is_empty(),
            "a loop fills a list with tensors that it did not make");
  }
  check_writes();
  hand_over(appended);
  return c10::fmap(parameters_, [&](const IValue& parameter) { return last_of(parameter); });
}

void RolledLoop::match(const IValue& current, const IValue& next, bool is_wanted) {
  if (current.isTuple() && next.isTuple()) {
    for (size_t index = 0; index < elements_of(current).size(); ++index)
      match(elements_of(current)[index], elements_of(next)[index], is_wanted);
    return;
  }
  if (!current.isTensor() || !next.isTensor()) {
    require(current.isSameIdentity(next), "a loop carries something other than a tensor");
    return;
  }
  const Tensor& tensor = stand_ins_.tensor_behind(current);
  Carried& carried =
      *std::ranges::find_if(carried_, [&](const Carried& x) { return x.current.is_same(tensor); });
  carried.next = stand_ins_.tensor_behind(next);
  carried.is_wanted = is_wanted;
  require(
      ir::guard_equal(carried.next.sizes(), carried.initial.sizes()) &&
          (!ops::is_dense(carried.next.geometry()) || has_strides(carried.next, carried.strides)),
      "a loop changes the shape or layout of what it carries");
}

/// Each step works on copies of what it carries and indexes, which go back after the loop. That is
/// right only if no step can see that memory in another way.
void RolledLoop::check_writes() const {
  for (const auto& [storage, contents] : outer_)
    require(storage->contents() == contents, "a loop writes to a tensor on every step");
  std::unordered_map<Storage, int> copies;
  for (const Carried& carried : carried_) ++copies[storage_of(carried.initial)];
  for (const Window& window : windows_) ++copies[storage_of(window.steps)];
  const auto check = [&](const Tensor& original, const Tensor& copy) {
    require(!is_written(copy) ||
                (copies[storage_of(original)] == 1 && !outer_read_.contains(storage_of(original))),
            "a loop writes to memory that it also reads in another way");
  };
  for (const Window& window : windows_) check(window.steps, window.current);
  for (const Carried& carried : carried_) {
    check(carried.initial, carried.current);
    const bool is_kept = carried.next.is_same(carried.current);
    require(
        is_kept || (!is_written(carried.current) && !is_written_by_loop(storage_of(carried.next))),
        "a loop carries a tensor that it writes to under another name");
    require(is_kept || !carried.is_wanted || made_.contains(storage_of(carried.next)),
            "a loop ends with a view of a tensor that it did not make");
  }
}

bool RolledLoop::is_written_by_loop(Storage storage) const {
  const auto is_changed_by = [&](const Tensor& original, const Tensor& copy) {
    return is_written(copy) && (storage == storage_of(copy) || storage == storage_of(original));
  };
  return std::ranges::any_of(carried_,
                             [&](auto& x) { return is_changed_by(x.initial, x.current); }) ||
         std::ranges::any_of(windows_, [&](auto& x) { return is_changed_by(x.steps, x.current); });
}

/// Ends the loop in the IR, and puts its results where the program will look for them.
void RolledLoop::hand_over(const std::vector<Tensor>& appended) {
  const std::vector<ir::Value> states =
      c10::fmap(carried_, [](const Carried& carried) { return carried.next.read(); });
  std::vector<ir::Value> others = c10::fmap(appended, [](const Tensor& x) { return x.read(); });
  for (const Window& window : windows_) {
    if (is_written(window.current)) others.push_back(window.current.read());
  }
  builder_.finish(states, others);

  std::unordered_map<Storage, int> holders;
  for (const Tensor& tensor : appended) ++holders[storage_of(tensor)];
  for (const Carried& carried : carried_) ++holders[storage_of(carried.next)];
  for (Carried& carried : carried_) {
    const ir::Value last = builder_.last(carried.next.read());
    if (carried.next.is_same(carried.current)) {
      carried.last = carried.initial;
      if (is_written(carried.current)) written_.emplace_back(carried.initial).write(last);
      continue;
    }
    carried.last = ops::make_tensor(last, carried.strides);
    if (holders[storage_of(carried.next)] > 1) carried.last = read_only(carried.last);
  }
  for (const auto& [steps, is_reversed, current] : windows_) {
    if (!is_written(current)) continue;
    const ir::Value entries = builder_.stacked(current.read());
    written_.emplace_back(steps).write(is_reversed ? ir::flip(entries, 0) : entries);
  }
  for (size_t index = 0; const auto& [list, length_before] : appended_) {
    const Tensor& step = appended[index++];
    const Tensor stacked = ops::make_tensor(builder_.stacked(step.read()), stacked_strides(step));
    list.toList().set(length_before, make_sequence(read_only(stacked), /*is_view=*/false));
  }
}

IValue RolledLoop::last_of(const IValue& current) {
  if (current.isTuple()) {
    return tuple_of(current.toTupleRef().type(),
                    c10::fmap(elements_of(current), [&](const IValue& x) { return last_of(x); }));
  }
  if (!current.isTensor()) return current;
  const Tensor& tensor = stand_ins_.tensor_behind(current);
  return stand_ins_.stand_in_for(std::ranges::find_if(carried_, [&](const Carried& x) {
                                   return x.current.is_same(tensor);
                                 })->last);
}

}  // namespace braid::runtime
