#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "codegen/jit.h"
#include "engine/call_layout.h"
#include "schedule/schedule.h"

namespace braid::engine {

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

/// What a step needs in order to become Work. The schedule outlives the work; the rest does not.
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
///
/// A Program makes one for each step and links its kernels. Each caller binds a copy of its own to
/// the sizes of its call, and may bind that again for the next.
class Work {
 public:
  virtual ~Work() = default;

  virtual std::unique_ptr<Work> clone() const = 0;
  /// Works out all that depends on sizes. It is cheap, and allocates nothing after the first time.
  virtual void bind(CallLayout& call) = 0;
  /// Returns ir::Fault bits.
  virtual uint32_t run(int64_t task, const Frame& frame) const = 0;

  /// The weights that a task and those after it read once each, in order, if that takes their time.
  virtual std::span<const std::byte> stream_from(int64_t /*task*/, const Frame& /*frame*/) const {
    return {};
  }

  // `bind` sets these.
  int64_t tasks = 0;   ///< none, if the step is empty at these sizes
  int64_t cycles = 0;  ///< a rough estimate, for all tasks together
  int64_t scratch_bytes = 0;
};

/// The base of a Work that its copy constructor can clone.
template <typename Derived>
class CopyableWork : public Work {
 public:
  std::unique_ptr<Work> clone() const final {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }

 private:
  friend Derived;
  CopyableWork() = default;
  CopyableWork(const CopyableWork&) = default;
};

std::unique_ptr<Work> make_work(const schedule::Nest& nest, const Context& context);
std::unique_ptr<Work> make_work(const schedule::ProductPlan& plan, const Context& context);
std::unique_ptr<Work> make_work(const schedule::Sort& sort, const Context& context);
std::unique_ptr<Work> make_work(const schedule::Bags& bags, const Context& context);
std::unique_ptr<Work> make_work(const schedule::Repeat& repeat, const Context& context);

}  // namespace braid::engine
