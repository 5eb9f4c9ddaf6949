#pragma once

#include <array>

#include "engine/program.h"

namespace braid::engine {

/// A loop. As a task it runs all its steps on one thread; a team may instead go through the body's
/// launches together, step by step.
class LoopWork final : public CopyableWork<LoopWork> {
 public:
  /// Room for the addresses of one step's inputs and outputs.
  using Arguments = std::array<void*, 256>;

  LoopWork(const schedule::Repeat& repeat, const Context& context);

  void bind(CallLayout& call) override;
  uint32_t run(int64_t task, const Frame& frame) const override;

  int64_t steps() const { return steps_; }
  std::span<const Launch> body() const { return body_.launches(); }
  /// The memory that the body has in one step. It points into `arguments`.
  Frame frame_of(int64_t step, const Frame& outer, Arguments& arguments) const;

  int64_t cycles_saved_by_team() const { return steps_ * body_.cycles_saved(); }

 private:
  struct Sequence {
    Address first;
    int64_t stride_bytes;
  };

  std::byte* output_of(int64_t step, size_t index, const Frame& outer) const;

  const schedule::Schedule* schedule_;
  const schedule::Repeat* repeat_;
  Program body_;
  int64_t steps_ = 0;
  std::vector<Sequence> inputs_;
  std::vector<Sequence> outputs_;
  Address body_arena_;
};

}  // namespace braid::engine
