#pragma once

#include <optional>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "ir/build_loop.h"
#include "runtime/planning/stand_ins.h"

namespace braid::runtime {

/// Makes one loop of the IR from a scripted loop, whose body the planner walks once. From step to
/// step the body may:
///
///   - carry tensors, or tuples of them, and update those in place;
///   - read `x[t]`, `x[t:t + 1]` or `x.unbind()[t]`, or write to them;
///   - append a tensor of its own making to a list.
///
/// Each method throws Unsupported if the steps are tied together in any other way.
class RolledLoop {
 public:
  /// There are at least two steps.
  RolledLoop(const ir::Size& steps, StandIns& stand_ins, Variables& variables);

  /// The body's inputs: the counter, and then what it carries.
  std::vector<c10::IValue> enter(std::span<const c10::IValue> initial);

  /// Hears of each node of the body before it runs, and evaluates it if the counter indexes it.
  std::optional<c10::IValue> evaluate(const torch::jit::Node* node,
                                      std::span<const c10::IValue> inputs);
  /// Hears of the node again after it has run.
  void note(const torch::jit::Node* node, std::span<const c10::IValue> inputs,
            std::span<const c10::IValue> outputs);

  /// Takes what the body carries to the next step, and gives what the last step leaves.
  std::vector<c10::IValue> leave(std::span<const c10::IValue> next, const torch::jit::Node* loop);

  /// The tensors from before the loop that it has written to.
  const std::vector<ops::Tensor>& written() const { return written_; }

 private:
  using Storage = const ops::Storage*;

  struct Carried {
    ops::Tensor initial;
    ops::Tensor current;
    ir::Strides strides;
    ops::Tensor next;
    bool is_wanted = false;  ///< after the loop
    ops::Tensor last;
  };

  /// A view of a tensor from before the loop that has an entry for each step, and this step's
  /// entry.
  struct Window {
    ops::Tensor steps;
    bool is_reversed;
    ops::Tensor current;
  };

  struct Appended {
    c10::IValue list;
    size_t length_before;
  };

  c10::IValue carry(const c10::IValue& initial);
  void match(const c10::IValue& current, const c10::IValue& next, bool is_wanted);
  c10::IValue last_of(const c10::IValue& current);

  ops::Tensor index(const ops::Tensor& x, int64_t dim, ScalarVariable::Counter counter);
  void note_lists(const torch::jit::Node* node, std::span<const c10::IValue> inputs);
  void check_writes() const;
  void hand_over(const std::vector<ops::Tensor>& appended);
  bool is_written_by_loop(Storage storage) const;

  ir::Size steps_;
  StandIns& stand_ins_;
  Variables& variables_;
  ir::LoopBuilder builder_;

  std::vector<c10::IValue> parameters_;
  std::vector<Carried> carried_;
  std::vector<Window> windows_;
  std::vector<Appended> appended_;
  std::vector<ops::Tensor> written_;

  std::unordered_set<Storage> made_;              ///< by an op of the body
  std::unordered_set<Storage> per_step_;          ///< of what is carried, and of the windows
  std::unordered_map<Storage, ir::Value> outer_;  ///< with their contents before the loop
  std::unordered_set<Storage> outer_read_;
  c10::IValue::HashAliasedIValues own_lists_;
  c10::IValue::HashAliasedIValues read_lists_;
};

}  // namespace braid::runtime
