#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "support/error.h"

namespace llvm {
class Module;
}

namespace braid::codegen {

/// A kernel that may have to be compiled.
struct Source {
  /// Says everything that `emit` depends on, apart from the host and the build of Braid.
  std::string key;
  /// Adds one function with external linkage, under the given name, to an empty module.
  std::function<void(llvm::Module&, const std::string& name)> emit;
};

/// A callable function. Its memory is freed with the last reference.
class MachineCode {
 public:
  virtual ~MachineCode() = default;
  virtual void* entry() const = 0;
};

/// The system forbids this process to make memory executable, as SELinux and systemd can.
class CodeForbidden : public Unsupported {
 public:
  using Unsupported::Unsupported;
};

/// Finds each source's code in memory or on disk, and compiles the rest, on up to `threads`
/// threads. Safe to call from several threads, and after a fork. Throws CodeForbidden.
std::vector<std::shared_ptr<const MachineCode>> compile(std::span<const Source> sources,
                                                        int threads);

}  // namespace braid::codegen
