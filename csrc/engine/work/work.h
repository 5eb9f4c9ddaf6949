#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "codegen/jit.h"
#include "schedule/schedule.h"

namespace braid::engine {

/// The memory of one call, as one thread sees it.
struct Frame {
  void* const* inputs;
  void* const* outputs;
  std::byte* arena;
  std::byte* scratch;  ///< the thread's own
};

/// An element of a buffer, wherever the buffer turns out to be.
class Address {
 public:
  Address() = default;
  Address(const schedule::Schedule& schedule, schedule::BufferId buffer, int64_t element);
  Address(const schedule::Schedule& schedule, const schedule::Place& place)
      : Address(schedule, place.buffer, place.geometry.offset) {}

  std::byte* in(const Frame& frame) const {
    using enum schedule::Buffer::Space;
    switch (space_) {
      case Arena: return frame.arena + offset_;
      case Input: return static_cast<std::byte*>(frame.inputs[slot_]) + offset_;
      case Output: return static_cast<std::byte*>(frame.outputs[slot_]) + offset_;
      default: return fixed_;
    }
  }

 private:
  schedule::Buffer::Space space_ = schedule::Buffer::Space::Weight;
  int64_t slot_ = 0;
  int64_t offset_ = 0;
  std::byte* fixed_ = nullptr;
};

/// Collects the kernels that a plan needs, so that they are compiled together.
class Linker {
 public:
  /// `link` sets `function`, which must stay where it is until then.
  template <typename Function>
  void request(codegen::Source source, Function& function) {
    sources_.push_back(std::move(source));
    bindings_.emplace_back(
        [&function](void* entry) { function = reinterpret_cast<Function>(entry); });
  }

  /// The functions may be called for as long as the result is held.
  std::vector<std::shared_ptr<const codegen::MachineCode>> link(int threads) const;

 private:
  std::vector<codegen::Source> sources_;
  std::vector<std::function<void(void*)>> bindings_;
};

/// What a step needs in order to become Work.
struct Context {
  const schedule::Schedule& schedule;
  const schedule::Target& target;
  Linker& linker;
};

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  Range operator+(int64_t shift) const { return {begin + shift, end + shift}; }

  /// The given one of the blocks that cut up [0, total).
  static Range block(int64_t number, int64_t size, int64_t total) {
    return {number * size, std::min((number + 1) * size, total)};
  }
};

/// A step, as tasks that may run in any order on any threads, with the same result.
class Work {
 public:
  Work() = default;
  Work(const Work&) = delete;
  Work& operator=(const Work&) = delete;
  virtual ~Work() = default;

  /// Returns ir::Fault bits.
  virtual uint32_t run(int64_t task, const Frame& frame) const = 0;

  int64_t tasks = 1;
  int64_t cycles = 0;  ///< a rough estimate, for all tasks together
  int64_t scratch_bytes = 0;
};

std::unique_ptr<Work> make_work(const schedule::Nest& nest, const Context& context);
std::unique_ptr<Work> make_work(const schedule::Pipeline& pipeline, const Context& context);
std::unique_ptr<Work> make_work(const schedule::Sort& sort, const Context& context);

}  // namespace braid::engine
