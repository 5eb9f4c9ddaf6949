#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/constant_pool.h"
#include "ir/graph.h"
#include "ir/sizes/binding.h"
#include "support/compile_options.h"

namespace braid::schedule {
struct Schedule;
}

namespace braid::engine {

struct Settings {
  int threads = 1;
  CompileOptions options;
};

struct KernelInfo {
  std::string name;  ///< made of the names of its origins, such as "add_layer_norm"
  ir::Origins origins;
  int64_t launch;  ///< kernels of one launch are independent and start together
};

/// Hears of each launch as it starts and ends, on the calling thread.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void begin_launch(const std::vector<const KernelInfo*>& kernels) = 0;
  virtual void end_launch() = 0;
};

class Program;

/// An Executable at the sizes of one call. It holds that executable's code and constants, and any
/// number of threads may run it at once.
class BoundExecutable {
 public:
  BoundExecutable(BoundExecutable&&) noexcept;
  BoundExecutable& operator=(BoundExecutable&&) noexcept;
  ~BoundExecutable();

  /// Moves to other sizes, which meet the guards. It takes microseconds and allocates nothing.
  void bind(const ir::Binding& sizes);

  /// `buffers` holds the address of each input slot, then of each output. The run stops after the
  /// first launch that faults.
  ir::Fault run(void* const* buffers, int64_t input_slots, Observer* observer = nullptr) const;

  /// For the arena and the threads' scratch.
  int64_t workspace_bytes() const;

 private:
  friend class Executable;
  struct Parts;

  explicit BoundExecutable(std::shared_ptr<const Parts> parts);

  std::shared_ptr<const Parts> parts_;
  std::unique_ptr<Program> program_;
};

/// An IR graph as machine code and a flat list of calls, for all sizes that meet the graph's
/// guards. The graph's Symbols outlive it, and are sealed only after it is made.
class Executable {
 public:
  /// `origin_names[i]` is a short name for origin `i`, such as "add". Work on weights is done here,
  /// and shared through `constants`. Throws Unsupported past a limit.
  Executable(const ir::Graph& graph, const std::vector<std::string>& origin_names,
             const Settings& settings, ConstantPool& constants);

  BoundExecutable bind(const ir::Binding& sizes) const;

  const std::vector<KernelInfo>& kernels() const;
  /// The place among them of the one that a step of the schedule is part of.
  size_t kernel_of(size_t step) const;
  const schedule::Schedule& schedule() const;

 private:
  std::shared_ptr<const BoundExecutable::Parts> parts_;
};

}  // namespace braid::engine
