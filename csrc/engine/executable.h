#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/constant_pool.h"
#include "ir/graph.h"
#include "support/compile_options.h"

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

/// An IR graph as machine code and a flat list of calls. Any number of threads may run it at once.
class Executable {
 public:
  /// `origin_names[i]` is a short name for origin `i`, such as "add". Work on weights is done here,
  /// and shared through `constants`. Throws Unsupported past a limit.
  Executable(const ir::Graph& graph, const std::vector<std::string>& origin_names,
             const Settings& settings, ConstantPool& constants);
  ~Executable();

  /// `buffers` holds the address of each input slot, then of each output. The run stops after the
  /// first launch that faults.
  ir::Fault run(void* const* buffers, int64_t input_slots, Observer* observer = nullptr) const;

  const std::vector<KernelInfo>& kernels() const;
  int64_t arena_bytes() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace braid::engine
